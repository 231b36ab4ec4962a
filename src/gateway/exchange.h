#pragma once

#include <functional>
#include <memory>

#include "auth/router.h"

namespace postern::gateway {

// What to do when an exchange ends. It is all that a watch keeps, unless an action holds on to
// more.
class CompletionHooks final : public http::SendObserver {
 public:
  using Action = std::move_only_function<void(const CompletionHooks&)>;

  CompletionHooks() = default;
  CompletionHooks(const CompletionHooks&) = delete;
  CompletionHooks& operator=(const CompletionHooks&) = delete;
  ~CompletionHooks() override {
    for (Action& action : actions_) action(*this);
  }

  // Calls the action, and lets go of what it owns, once the response has been sent or abandoned.
  void then(Action action) { actions_.push_back(std::move(action)); }

  int status = 0;  // Zero if there was no response.

 private:
  std::vector<Action> actions_;
};

// One request's way through the chain.
struct Exchange : auth::Call, std::enable_shared_from_this<Exchange> {
  Exchange(const auth::Peer& peer, http::Request& incoming, CompletionHooks& itsCompletion)
      : Call{incoming, {peer}}, completion(itsCompletion) {}

  CompletionHooks& completion;
  Clock::time_point arrived = Clock::now();
  std::optional<Clock::time_point> enteredFilter;  // If its filters are timed.
  std::string auditId;
  std::string traceId;
  std::string podNode;  // Of the pod that a stream leads to, if that is known.
  const auth::Route* route = nullptr;
  bool reachedAudit = false;
  bool panicked = false;
};

}  // namespace postern::gateway
