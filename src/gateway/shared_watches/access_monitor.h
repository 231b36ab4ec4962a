#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <string>

#include "async/concurrency.h"
#include "auth/authorizer.h"

namespace postern::gateway::shared_watches {

// Reviews the rights of one loop's open watches again and again.
//
// A review of each would cost the API server more than the watches did. So those that RBAC cannot
// tell apart, as all kube-proxies, form a group and take turns, and one refusal has the whole group
// reviewed at once. For a whole collection all kubelets count as one user, since a revocation
// ends theirs anyway.
class AccessMonitor {
 public:
  class Grant;

 private:
  struct Group {
    kube::RequestInfo access;
    std::list<Grant*> members;  // The next to be reviewed is first.
  };
  using Groups = std::map<std::string, Group>;

 public:
  static constexpr size_t kReviewsOfGroup = 8;

  // A watch's right. It must not outlive the monitor or the signal.
  class Grant {
   public:
    Grant(AccessMonitor& monitor, auth::SharedUser user, const kube::RequestInfo& access,
          Signal& withdrawal);
    Grant(const Grant&) = delete;
    Grant& operator=(const Grant&) = delete;
    ~Grant();

    [[nodiscard]] bool isWithdrawn() const { return isWithdrawn_; }

   private:
    friend class AccessMonitor;

    AccessMonitor& monitor_;
    auth::SharedUser user_;
    Signal& withdrawal_;
    Groups::iterator group_;
    std::list<Grant*>::iterator place_;
    bool isWithdrawn_ = false;
  };

  AccessMonitor(auth::Authorizer authorizer, Duration interval);

  [[nodiscard]] size_t size() const { return size_; }

 private:
  Task<> keepReviewing(Duration interval);
  Task<> review(std::string key);

  auth::Authorizer authorizer_;
  Groups groups_;
  size_t size_ = 0;
  Grant* underReview_ = nullptr;
  TaskSet reviewing_;
};

}  // namespace postern::gateway::shared_watches
