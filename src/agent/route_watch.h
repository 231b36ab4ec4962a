#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "async/concurrency.h"
#include "base/address.h"
#include "base/descriptor.h"

namespace postern::agent {

// How the kernel sends to an address. All of it is empty if there is no way.
struct Route {
  bool operator==(const Route&) const = default;

  std::optional<Ip> source;
  std::optional<Ip> gateway;
  uint32_t interface = 0;
};

// Follows the route to one address. Pods change a node's links and routes all day, so each event
// is only a reason to ask for that route again. It needs no privilege.
class RouteWatch {
 public:
  explicit RouteWatch(std::function<void()> changed) : changed_(std::move(changed)) {}

  // Without this, or where netlink is forbidden, the route never changes.
  void start();
  void follow(const Ip& destination);
  [[nodiscard]] const Route& current() const { return current_; }

 private:
  Task<> listen(Descriptor subscription);
  // Whether it has changed.
  bool refresh();

  std::function<void()> changed_;
  std::optional<Ip> destination_;
  Route current_;
  TaskSet listening_;
};

}  // namespace postern::agent
