#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "api_cache/objects.h"
#include "base/error.h"
#include "net/stream.h"

// A protobuf list, less the items that the node already has. The server still makes the whole list
// for its caller, so the node's copies stand in only for what that caller was sent, byte for byte.
// docs/reference/protocol.md has the format.
namespace postern::api_cache {

// What the node has, for its request.
struct HeldItem {
  std::string_view digest;
  std::string_view bytes;
};
constexpr size_t kMostHeldItems = 32'768;
std::string describeHeld(const std::vector<HeldItem>& items);

// Holds no more than one item at a time.
Result<std::unique_ptr<Source>> asDelta(std::unique_ptr<Source> list, std::string_view held);

// Fails with Fault::Conflict if an item was taken for another, whose digest begins alike.
Result<std::string> applyDelta(std::string_view delta, const std::vector<HeldItem>& items,
                               size_t limit);

}  // namespace postern::api_cache
