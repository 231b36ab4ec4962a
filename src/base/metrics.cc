#include "base/metrics.h"

#include <fmt/format.h>
#include <unistd.h>

#include <ctime>

#include "base/file.h"
#include "base/text.h"

namespace postern::metrics {
namespace {

std::string escapedLabel(std::string_view value) {
  std::string text;
  for (const char c : value) {
    if (c == '\\' || c == '"' || c == '\n') text += '\\';
    text += c == '\n' ? 'n' : c;
  }
  return text;
}

std::string braced(const std::string& labels) { return labels.empty() ? "" : "{" + labels + "}"; }

std::string linesOf(std::string_view name, const std::string& labels, const Histogram& samples) {
  std::string text;
  uint64_t count = 0;
  for (size_t i = 0; i < samples.counts.size(); ++i) {
    count += samples.counts[i];
    const std::string bound =
        i < Histogram::kBounds.size() ? fmt::to_string(toSeconds(Histogram::kBounds[i])) : "+Inf";
    text += fmt::format("{}_bucket{{{}{}le=\"{}\"}} {}\n", name, labels, labels.empty() ? "" : ",",
                        bound, count);
  }
  return text + fmt::format("{0}_sum{1} {2}\n{0}_count{1} {3}\n", name, braced(labels),
                            toSeconds(samples.sum), count);
}

}  // namespace

void Report::Series::add(const Series& other) {
  value += other.value;
  samples.sum += other.samples.sum;
  for (size_t i = 0; i < samples.counts.size(); ++i) samples.counts[i] += other.samples.counts[i];
}

Report::Series& Report::series(Metric metric, std::string_view type, Labels labels) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : labels) {
    pairs.push_back(fmt::format("{}=\"{}\"", name, escapedLabel(value)));
  }
  Family& family = families_.try_emplace(metric.name, metric.help, type).first->second;
  return family.byLabels[joinWith(pairs, ",")];
}

void Report::histogram(Metric metric, Labels labels, const Histogram& samples) {
  series(metric, "histogram", labels).add({.samples = samples});
}

void Report::add(const Report& other) {
  for (const auto& [name, theirs] : other.families_) {
    Family& family = families_.try_emplace(name, theirs.help, theirs.type).first->second;
    for (const auto& [labels, values] : theirs.byLabels) family.byLabels[labels].add(values);
  }
}

std::string Report::text() const {
  std::string text;
  for (const auto& [name, family] : families_) {
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, family.help, family.type);
    for (const auto& [labels, values] : family.byLabels) {
      text += family.type == "histogram"
                  ? linesOf(name, labels, values.samples)
                  : fmt::format("{}{} {}\n", name, braced(labels), values.value);
    }
  }
  return text;
}

void reportProcess(Report& report) {
  report.counter({"process_cpu_seconds_total", "User and system CPU time."}, {},
                 static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  const std::string sizes = readFile("/proc/self/statm").value_or("");  // It touches no disk.
  const auto pages = splitList(sizes, ' ');
  if (pages.size() < 2) return;
  report.gauge({"process_resident_memory_bytes", "Resident memory."}, {},
               parseNumber<long>(pages[1]).value_or(0) * ::sysconf(_SC_PAGESIZE));
}

}  // namespace postern::metrics
