#pragma once

#include <array>
#include <optional>

#include "net/http/message.h"

// RFC 6455, with no extensions. Does no I/O.
namespace postern::http::websocket {

enum class Role : uint8_t { Client, Server };
enum class Opcode : uint8_t {
  Continuation = 0,
  Text = 1,
  Binary = 2,
  Close = 8,
  Ping = 9,
  Pong = 10
};

// The 101 for a well-formed upgrade.
Result<Response> acceptUpgrade(const Request& request);
// Makes the request an upgrade, and gives the Sec-WebSocket-Accept that must answer it.
std::string askToUpgrade(Request& request);

// One whole message, whose payload is `head` and then `body`.
void appendFrame(Bytes& out, Role sender, Opcode opcode, std::string_view head,
                 std::string_view body = {});

// Reads messages of any size in pieces, and so holds none of them.
class Parser {
 public:
  struct Piece {
    Opcode opcode;  // The message's, never Continuation.
    std::string_view bytes;
    bool last;  // A control message comes in one piece.
  };

  explicit Parser(Role reader) : reader_(reader) {}
  // Nothing once the input is used up. The piece is good until the next call, and no longer than
  // the input, which is unmasked in place.
  Result<std::optional<Piece>> next(Bytes& input);

 private:
  // False if the input ends first.
  Result<bool> readHeader(Bytes& input);
  Result<> beginFrame();

  Role reader_;
  std::array<uint8_t, 14> header_{};
  size_t headerSize_ = 0;
  bool inFrame_ = false;
  uint64_t left_ = 0;
  std::array<char, 4> mask_{};
  Opcode frame_{};
  std::optional<Opcode> message_;  // From its first frame to its last.
  std::string control_;
};

}  // namespace postern::http::websocket
