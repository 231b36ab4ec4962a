#pragma once

#include <optional>

#include "net/http/message.h"

// Konnectivity's one message, and the little of gRPC that carries it. Does no I/O.
namespace postern::tunnel::konnectivity {

constexpr std::string_view kAgentPath = "/AgentService/Connect";
constexpr std::string_view kProxyPath = "/ProxyService/Proxy";

// Each type uses a few of the fields. The texts are views.
struct Packet {
  enum class Type : uint8_t {
    DialRequest,    // protocol, address, random
    DialResponse,   // error, stream, random
    CloseRequest,   // stream
    CloseResponse,  // error, stream
    Data,           // stream, data
    DialCancel,     // random
    Drain,
    Unknown,
  };

  // As one gRPC message.
  void appendTo(Bytes& out) const;

  Type type = Type::DialRequest;
  int64_t stream = 0;
  int64_t random = 0;  // Pairs a dial with its answer.
  std::string_view protocol;
  std::string_view address;
  std::string_view error;
  std::string_view data;
};

class PacketReader {
 public:
  static constexpr size_t kLargestMessage = size_t{4} << 20;  // As in gRPC.

  // Only once next() has given nothing.
  void feed(Bytes input);
  // Nothing until a whole one has come. It is good until the next call.
  Result<std::optional<Packet>> next();

 private:
  Bytes input_;
};

// The head of the answer to a gRPC call, which `serve` then takes over.
Result<http::Response> acceptCall(const http::Request& request, http::Takeover serve);
// The trailers that end one.
http::Headers trailersFor(const Result<>& outcome);

}  // namespace postern::tunnel::konnectivity
