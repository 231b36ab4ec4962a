#pragma once

#include <memory>
#include <string>

#include "async/loop.h"
#include "base/address.h"
#include "base/descriptor.h"
#include "base/error.h"

namespace postern {

// A listening socket. It belongs to the loop that calls accept(), until that calls leaveLoop().
class Listener {
 public:
  // The host is an address. "::" takes IPv4 too, and only IPv4 on a machine with no IPv6.
  static Result<std::unique_ptr<Listener>> onTcp(const HostPort& address);
  // With mode 0600. Replaces a socket that nobody listens on, and nothing else.
  static Result<std::unique_ptr<Listener>> onPath(const std::string& path);

  explicit Listener(Descriptor descriptor, std::string path = {});
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  // A descriptor, not a Socket, so that any loop can take it. Out of descriptors, or far behind
  // a crowd, it turns callers away and goes on.
  Task<Descriptor> accept();
  [[nodiscard]] bool hasCallers() const;
  void leaveLoop() { event_.reset(); }

  [[nodiscard]] HostPort address() const;

 private:
  Waiter untilCalled();
  bool turnOneAway();
  [[nodiscard]] bool isAboutToGiveUp(const Descriptor& caller) const;
  void noteTurnedAway(std::string_view why);

  Descriptor descriptor_;
  Descriptor spare_;
  std::string path_;
  EventHandle event_;
  Signal pending_;
  unsigned accepted_ = 0;
  uint64_t turnedAway_ = 0;
};

}  // namespace postern
