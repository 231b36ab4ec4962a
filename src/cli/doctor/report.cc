#include "cli/doctor/report.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "cli/doctor/node_diagnosis.h"
#include "tunnel/clock_skew.h"

namespace postern::doctor {
namespace {

std::string_view nameOf(Finding::Status status) {
  static constexpr std::array<std::string_view, 4> kNames{"ok", "warning", "failed", "skipped"};
  return kNames[std::to_underlying(status)];
}

std::string describeDiagnosis(const NodeDiagnosis& found) {
  std::string text = fmt::format(" is {}{}\n  {}\n", printable(found.heading()),
                                 found.since ? ", since " + describeMoment(*found.since) : "",
                                 printable(found.summary));
  if (!found.outageSummary.empty()) text += fmt::format("  {}\n", printable(found.outageSummary));
  if (!found.next.empty() && !found.isVague())
    text += fmt::format("  Next: {}\n", printable(found.next));
  return text;
}

}  // namespace

Finding sound(std::string detail) { return {Finding::Status::Ok, std::move(detail)}; }

Finding doubtful(std::string detail, std::string remedy) {
  return {Finding::Status::Warning, std::move(detail), std::move(remedy)};
}

Finding broken(std::string detail, std::string remedy) {
  return {Finding::Status::Failed, std::move(detail), std::move(remedy)};
}

Finding skipped(std::string reason) { return {Finding::Status::Skipped, std::move(reason)}; }

Finding judgeClock(std::chrono::seconds ahead, std::string_view how) {
  const std::chrono::seconds skew = std::chrono::abs(ahead);
  if (skew < tunnel::kNoticeableSkew) {
    return sound(fmt::format("the node's clock is within a minute of the server's, {}", how));
  }
  return {skew < tunnel::kHarmfulSkew ? Finding::Status::Warning : Finding::Status::Failed,
          fmt::format("the node's clock is {} the server's, {}", tunnel::describeSkew(ahead), how),
          "Set whichever clock is wrong, as with `timedatectl set-ntp true`. The agent then "
          "recovers by itself."};
}

Task<Report> Report::walk(std::string subject, std::vector<Step> steps) {
  Report report{std::move(subject)};
  for (const Step& step : steps) {
    Finding finding = skipped("an earlier step is broken");
    if (report.failure() == nullptr) finding = co_await step.take();
    report.lines.push_back({step.name, std::move(finding)});
  }
  co_return report;
}

const Report::Line* Report::failure() const {
  const auto found = std::ranges::find_if(
      lines, [](const Line& line) { return line.finding.status == Finding::Status::Failed; });
  return found != lines.end() ? &*found : nullptr;
}

json::Object Report::toJson() const {
  json::Array steps;
  for (const auto& [step, finding] : lines) {
    json::Object entry{
        {"name", step}, {"status", nameOf(finding.status)}, {"detail", validUtf8(finding.detail)}};
    if (!finding.remedy.empty()) entry["remedy"] = validUtf8(finding.remedy);
    steps.push_back(std::move(entry));
  }
  json::Object all{{"subject", subject}, {"ok", failure() == nullptr}, {"steps", std::move(steps)}};
  if (!node.empty()) all["node"] = node;
  if (!diagnosis.is_null()) all["diagnosis"] = diagnosis;
  return all;
}

std::string Report::toText() const {
  const NodeDiagnosis found(node, diagnosis);
  std::string text =
      printable(subject) + (diagnosis.is_null() ? "" : describeDiagnosis(found)) + "\n";
  bool hasFailed = false;
  for (const auto& [step, finding] : lines) {
    if (hasFailed && finding.status == Finding::Status::Skipped) continue;
    text += fmt::format("  {:9}{:13}{}\n", nameOf(finding.status), step, printable(finding.detail));
    if (!finding.remedy.empty() && finding.remedy != found.next)
      text += fmt::format("{:24}{}\n", "", printable(finding.remedy));
    hasFailed = hasFailed || finding.status == Finding::Status::Failed;
  }
  return text;
}

}  // namespace postern::doctor
