#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"

// The messages of rancher/remotedialer, v0.2 and later. Each is one binary WebSocket message:
// signed varints for its own number, its stream and its type, and then its payload.
namespace postern::tunnel::remotedialer {

enum class Type : uint8_t {
  Unknown = 0,  // Ignored, as AddClient and RemoveClient are, which only servers send each other.
  Data = 1,
  Connect = 2,  // "tcp/HOST:PORT". It has no answer.
  Error = 3,    // Ends a stream both ways.
  Pause = 6,
  Resume = 7,
  Sync = 8,  // The streams that a client still has.
};

// The text of an Error that is none.
constexpr std::string_view kCleanEnd = "EOF";

struct Head {
  static constexpr size_t kLargest = 40;

  // Takes the head off the front of the bytes. Nothing, and takes none, if they end within it.
  static Result<std::optional<Head>> parse(std::string_view& bytes);
  [[nodiscard]] std::string encode(int64_t number) const;

  int64_t stream;
  Type type;
};

std::string encodeSync(const std::vector<int64_t>& streams);
// In order.
Result<std::vector<int64_t>> parseSync(std::string_view payload);

}  // namespace postern::tunnel::remotedialer
