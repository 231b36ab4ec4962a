#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "async/loop.h"
#include "base/descriptor.h"
#include "base/error.h"

namespace postern::podnet {

// Where the kernel hands packets to the agent, and takes them back. Each has an offload header.
class TunDevice {
 public:
  static constexpr std::string_view kName = "postern0";
  static constexpr uint32_t kMtu = 1500;

  // The device outlasts the process, so that its routes do, and no pod's packet takes the default
  // route while the agent restarts. An agent that drains and its successor each have a queue of it.
  static Result<Descriptor> open();

  // The descriptor must be non-blocking.
  explicit TunDevice(Descriptor descriptor);

  // One packet's size, or zero if none waits. It fails once the device has been deleted.
  Result<size_t> read(std::span<char> room);
  Waiter untilReadable() { return readable_.wait(); }
  // What the kernel does not take is dropped.
  void write(std::string_view packet) const;

 private:
  Descriptor descriptor_;
  Signal readable_;
  EventHandle event_;
};

}  // namespace postern::podnet
