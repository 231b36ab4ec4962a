#include "gateway/shared_watches/access_monitor.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace postern::gateway::shared_watches {
namespace {

std::string keyOfGroup(const auth::User& user, const kube::RequestInfo& access) {
  // The Node authorizer decides for each node whether it may watch a named object.
  const bool isKubelet = user.name.starts_with(auth::kNodeUserPrefix) && access.name.empty();
  return fmt::format("{}\n{}\n{}\n{}\n{}", isKubelet ? auth::kNodeUserPrefix : user.name,
                     joinWith(user.groups, "\t"), access.path, access.labelSelector,
                     access.fieldSelector);
}

}  // namespace

AccessMonitor::Grant::Grant(AccessMonitor& monitor, auth::SharedUser user,
                            const kube::RequestInfo& access, Signal& withdrawal)
    : monitor_(monitor),
      user_(std::move(user)),
      withdrawal_(withdrawal),
      group_(monitor.groups_.try_emplace(keyOfGroup(*user_, access), access).first),
      place_(group_->second.members.insert(group_->second.members.end(), this)) {
  ++monitor_.size_;
}

AccessMonitor::Grant::~Grant() {
  --monitor_.size_;
  if (monitor_.underReview_ == this) monitor_.underReview_ = nullptr;
  group_->second.members.erase(place_);
  if (group_->second.members.empty()) monitor_.groups_.erase(group_);
}

AccessMonitor::AccessMonitor(auth::Authorizer authorizer, Duration interval)
    : authorizer_(std::move(authorizer)) {
  reviewing_.spawnEssential("reviews the rights of shared watches", keepReviewing(interval));
}

Task<> AccessMonitor::keepReviewing(Duration interval) {
  for (;;) {
    co_await sleepFor(interval);
    for (auto next = groups_.begin(); next != groups_.end();) {
      const std::string key = next->first;
      co_await review(key);
      next = groups_.upper_bound(key);
    }
  }
}

Task<> AccessMonitor::review(std::string key) {
  const kube::RequestInfo access = groups_.at(key).access;
  const size_t all = groups_.at(key).members.size();
  for (size_t done = 0, due = std::min(all, kReviewsOfGroup); done < due; ++done) {
    const auto group = groups_.find(key);
    if (group == groups_.end()) co_return;
    std::list<Grant*>& members = group->second.members;
    underReview_ = members.front();
    members.splice(members.end(), members, members.begin());
    const auth::SharedUser user = underReview_->user_;
    const auto verdict = co_await authorizer_(*user, access);
    // Ending a fleet's watches would not help an API server that is too busy to answer.
    if (!verdict) co_return;
    if (!verdict->allows() && !verdict->tentative) {
      due = all;
      if (underReview_ != nullptr) {
        underReview_->isWithdrawn_ = true;
        underReview_->withdrawal_.notify();
      }
    }
    co_await Loop::current().nextTurn();
  }
}

}  // namespace postern::gateway::shared_watches
