#include "gateway/pod_streams/frames.h"

#include <algorithm>
#include <array>
#include <utility>

#include "net/http/websocket.h"

namespace postern::gateway::pod_streams {
namespace {

using http::websocket::Opcode;
using http::websocket::Role;

// A WebSocket message's first byte names its channel.
constexpr std::string_view kStatusChannel = "\x03";
// SPDY names streams in compressed headers, but client-go always opens that for the status first.
constexpr uint64_t kStatusStream = 1;
constexpr size_t kSpdyHeader = 8;
constexpr size_t kSpdyPingSize = 12;

uint64_t bigEndian(std::string_view bytes) {
  uint64_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

}  // namespace

std::optional<FrameSplitter::Frame> FrameSplitter::measureWebSocket(std::string_view bytes) {
  if (bytes.size() < 2) return std::nullopt;
  const bool isFinal = (bytes[0] & 0x80) != 0;
  const auto opcode = static_cast<Opcode>(bytes[0] & 0x7f);
  const bool isMasked = (bytes[1] & 0x80) != 0;
  const auto shortLength = static_cast<uint64_t>(bytes[1] & 0x7f);
  const size_t lengthSize = shortLength == 127 ? 8 : shortLength == 126 ? 2 : 0;
  const size_t header = 2 + lengthSize + (isMasked ? 4 : 0);
  if (bytes.size() < header) return std::nullopt;
  const uint64_t length = lengthSize == 0 ? shortLength : bigEndian(bytes.substr(2, lengthSize));

  Frame frame{header + std::min<uint64_t>(length, INT64_MAX)};
  if (opcode < Opcode::Close) frame.leavesMessageOpen = !isFinal;
  if (isFinal && lengthSize == 0 && opcode == Opcode::Ping) frame.kind = Kind::Ping;
  if (isFinal && lengthSize == 0 && opcode == Opcode::Close) frame.kind = Kind::Close;
  if (opcode == Opcode::Binary && !isMasked && length > 1) {
    if (bytes.size() == header) return std::nullopt;
    if (bytes.substr(header).starts_with(kStatusChannel)) frame.kind = Kind::Status;
  }
  return frame;
}

std::optional<FrameSplitter::Frame> FrameSplitter::measureSpdy(std::string_view bytes) {
  constexpr uint64_t kVersion3Ping = 0x8003'0006;
  if (bytes.size() < kSpdyHeader) return std::nullopt;
  const uint64_t streamOrType = bigEndian(bytes.substr(0, 4));
  Frame frame{kSpdyHeader + bigEndian(bytes.substr(5, 3))};
  if (streamOrType == kStatusStream && frame.size > kSpdyHeader) frame.kind = Kind::Status;
  if (streamOrType == kVersion3Ping && frame.size == kSpdyPingSize) {
    if (bytes.size() < kSpdyPingSize) return std::nullopt;
    // One with an even id is the server's, or the client's answer to that.
    if ((bytes[kSpdyPingSize - 1] & 1) != 0) frame.kind = Kind::Ping;
  }
  return frame;
}

std::optional<FrameSplitter::Frame> FrameSplitter::measure(std::string_view bytes) const {
  return framing_ == Framing::Spdy ? measureSpdy(bytes) : measureWebSocket(bytes);
}

std::optional<FrameSplitter::Frame> FrameSplitter::frameAt(std::string_view bytes) const {
  const auto frame = measure(bytes);
  return frame && (frame->size <= bytes.size() || frame->size > kLargestHeld) ? frame
                                                                              : std::nullopt;
}

void FrameSplitter::pass(const Frame& frame, size_t available) {
  passing_ = frame.size - std::min<uint64_t>(frame.size, available);
  isInMessage_ = frame.leavesMessageOpen.value_or(isInMessage_);
}

std::optional<FrameSplitter::Piece> FrameSplitter::next() {
  if (input_.empty()) return std::nullopt;
  if (!held_.empty()) return finishHeld();
  const std::string_view bytes = input_.view();
  size_t end = std::min<uint64_t>(passing_, bytes.size());
  passing_ -= end;
  while (const auto frame = frameAt(bytes.substr(end))) {
    if (frame->kind != Kind::Other && end > 0) break;
    pass(*frame, bytes.size() - end);
    end += frame->size - passing_;
    if (frame->kind != Kind::Other) return Piece{frame->kind, takeInput(end)};
  }
  if (end > 0) return Piece{Kind::Other, takeInput(end)};
  held_ = Bytes(std::exchange(input_, {}).view());
  return std::nullopt;
}

std::optional<FrameSplitter::Piece> FrameSplitter::finishHeld() {
  while (!input_.empty()) {
    const auto begun = measure(held_.view());
    const size_t missing = begun ? begun->size - held_.size() : 1;
    held_.append(takeInput(std::min(missing, input_.size())).view());
    if (const auto frame = frameAt(held_.view())) {
      pass(*frame, held_.size());
      return Piece{frame->kind, std::move(held_)};
    }
  }
  return std::nullopt;
}

// Copies the smaller part.
Bytes FrameSplitter::takeInput(size_t count) {
  if (count < input_.size() / 2) {
    Bytes front(input_.view().substr(0, count));
    input_.consume(count);
    return front;
  }
  Bytes front = std::exchange(input_, Bytes(input_.view().substr(count)));
  front.truncate(count);
  return front;
}

Bytes answerToPing(Framing framing, Bytes ping) {
  if (framing == Framing::Spdy) return ping;
  Bytes pong;
  http::websocket::Parser parser(Role::Server);
  if (const auto piece = parser.next(ping).value_or(std::nullopt)) {
    http::websocket::appendFrame(pong, Role::Server, Opcode::Pong, piece->bytes);
  }
  return pong;
}

Bytes statusFrame(Framing framing, std::string_view status) {
  Bytes frame;
  if (framing == Framing::WebSocket) {
    http::websocket::appendFrame(frame, Role::Server, Opcode::Binary, kStatusChannel, status);
    return frame;
  }
  constexpr uint64_t kFinished = 1;
  const uint64_t header = kStatusStream << 32 | kFinished << 24 | status.size();
  std::array<char, kSpdyHeader> bytes{};
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(header >> (56 - 8 * i));
  frame.append({bytes.data(), bytes.size()});
  frame.append(status);
  return frame;
}

}  // namespace postern::gateway::pod_streams
