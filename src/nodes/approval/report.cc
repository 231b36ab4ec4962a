#include "nodes/approval/report.h"

#include <algorithm>
#include <array>

namespace postern::approval {

std::string_view Check::statusName() const {
  constexpr std::array<std::string_view, 5> kNames{"passed", "failed", "skipped", "unproved",
                                                   "planned"};
  return kNames[std::to_underlying(status)];
}

void Report::add(Check check) { observer_.ended(checks_.emplace_back(std::move(check))); }

void Report::add(std::string name, const Result<std::string>& outcome) {
  add({std::move(name), outcome ? Status::Passed : Status::Failed,
       outcome ? *outcome : outcome.error().message});
}

const Check* Report::firstFailure() const {
  const auto found = std::ranges::find(checks_, Status::Failed, &Check::status);
  return found != checks_.end() ? &*found : nullptr;
}

json::Array Report::toJson() const {
  json::Array all;
  for (const Check& check : checks_) {
    all.push_back(json::Object{
        {"name", check.name}, {"status", check.statusName()}, {"detail", check.detail}});
  }
  return all;
}

}  // namespace postern::approval
