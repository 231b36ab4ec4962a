#include "net/http/websocket.h"

#include <algorithm>
#include <cstring>

#include "base/crypto.h"
#include "base/encoding.h"

namespace postern::http::websocket {
namespace {

constexpr uint8_t kFinal = 0x80;
constexpr uint8_t kMasked = 0x80;
constexpr uint8_t kLongestShortLength = 125;
constexpr uint8_t kTwoByteLength = 126;
constexpr uint8_t kEightByteLength = 127;
constexpr size_t kKeySize = 16;

std::string acceptanceOf(std::string_view key) {
  return toBase64(sha1Bytes(std::string(key) + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"));
}

// Leaves the mask turned to where the next bytes need it.
void applyMask(std::span<char> bytes, std::array<char, 4>& mask) {
  using Block = char __attribute__((vector_size(16)));
  Block pattern;
  for (size_t i = 0; i < sizeof(Block); ++i) pattern[i] = mask[i % mask.size()];
  size_t done = 0;
  for (Block block; done + sizeof(Block) <= bytes.size(); done += sizeof(Block)) {
    std::memcpy(&block, bytes.data() + done, sizeof(Block));
    block ^= pattern;
    std::memcpy(bytes.data() + done, &block, sizeof(Block));
  }
  for (; done < bytes.size(); ++done) {
    bytes[done] = static_cast<char>(bytes[done] ^ mask[done % mask.size()]);
  }
  std::ranges::rotate(mask, mask.begin() + bytes.size() % mask.size());
}

size_t extraLengthBytes(uint8_t secondByte) {
  const int length = secondByte & ~kMasked;
  return length == kEightByteLength ? 8 : length == kTwoByteLength ? 2 : 0;
}

bool isControl(Opcode opcode) { return opcode >= Opcode::Close; }

std::unexpected<Error> malformed(std::string_view why) {
  return fail(Fault::Invalid, "malformed WebSocket frame: {}", why);
}

}  // namespace

Result<Response> acceptUpgrade(const Request& request) {
  const Headers& headers = request.headers;
  if (request.method != "GET" || !request.isUpgrade() || !headers.lists("upgrade", "websocket")) {
    return fail(Fault::Invalid, "this takes a WebSocket upgrade, over HTTP/1.1");
  }
  const std::string_view key = headers.get("sec-websocket-key");
  if (!headers.lists("sec-websocket-version", "13") ||
      fromBase64(key).value_or("").size() != kKeySize) {
    return fail(Fault::Invalid, "a WebSocket upgrade takes version 13 and a key of 16 bytes");
  }
  return Response{.status = 101,
                  .headers = {{"upgrade", "websocket"},
                              {"connection", "Upgrade"},
                              {"sec-websocket-accept", acceptanceOf(key)}}};
}

std::string askToUpgrade(Request& request) {
  const std::string key = toBase64(randomBytes(kKeySize));
  request.headers.set("upgrade", "websocket");
  request.headers.set("connection", "Upgrade");
  request.headers.set("sec-websocket-version", "13");
  request.headers.set("sec-websocket-key", key);
  return acceptanceOf(key);
}

void appendFrame(Bytes& out, Role sender, Opcode opcode, std::string_view head,
                 std::string_view body) {
  const uint64_t size = head.size() + body.size();
  const uint8_t length = size <= kLongestShortLength ? static_cast<uint8_t>(size)
                         : size <= UINT16_MAX        ? kTwoByteLength
                                                     : kEightByteLength;
  std::string header{static_cast<char>(kFinal | std::to_underlying(opcode)),
                     static_cast<char>(sender == Role::Client ? kMasked | length : length)};
  for (size_t i = extraLengthBytes(length); i > 0; --i) {
    header += static_cast<char>(size >> (8 * (i - 1)));
  }
  std::array<char, 4> mask{};
  if (sender == Role::Client) {
    std::ranges::copy(randomBytes(mask.size()), mask.begin());
    header.append(mask.data(), mask.size());
  }
  for (const std::string_view part : {std::string_view(header), head, body}) out.append(part);
  if (sender == Role::Client) applyMask(out.contents().last(size), mask);
}

Result<std::optional<Parser::Piece>> Parser::next(Bytes& input) {
  if (!inFrame_) {
    TRY_ASSIGN(inFrame_, readHeader(input));
  }
  if (!inFrame_ || (left_ > 0 && input.empty())) return std::nullopt;
  const auto payload = input.contents().first(std::min<uint64_t>(left_, input.size()));
  if (reader_ == Role::Server) applyMask(payload, mask_);
  input.consume(payload.size());
  left_ -= payload.size();
  inFrame_ = left_ > 0;

  if (isControl(frame_)) {
    control_.append(payload.data(), payload.size());
    if (inFrame_) return std::nullopt;
    return Piece{frame_, control_, true};
  }
  const Piece piece{
      *message_, {payload.data(), payload.size()}, !inFrame_ && (header_[0] & kFinal) != 0};
  if (piece.last) message_.reset();
  return piece;
}

Result<bool> Parser::readHeader(Bytes& input) {
  const auto wanted = [this]() -> size_t {
    if (headerSize_ < 2) return 2;
    return 2 + extraLengthBytes(header_[1]) + ((header_[1] & kMasked) != 0 ? mask_.size() : 0);
  };
  while (headerSize_ < wanted()) {
    if (input.empty()) return false;
    header_[headerSize_++] = static_cast<uint8_t>(input.view().front());
    input.consume(1);
  }
  headerSize_ = 0;
  TRY(beginFrame());
  return true;
}

Result<> Parser::beginFrame() {
  const size_t extra = extraLengthBytes(header_[1]);
  left_ = extra == 0 ? static_cast<uint8_t>(header_[1] & ~kMasked) : 0;
  for (size_t i = 0; i < extra; ++i) left_ = left_ << 8 | header_[2 + i];
  std::memcpy(mask_.data(), &header_[2 + extra], mask_.size());
  if (((header_[1] & kMasked) != 0) != (reader_ == Role::Server)) {
    return malformed("a client masks its frames, and a server does not");
  }

  // A reserved bit makes it none of the opcodes.
  frame_ = static_cast<Opcode>(header_[0] & ~kFinal);
  if (frame_ > Opcode::Pong || (frame_ > Opcode::Binary && !isControl(frame_))) {
    return malformed("it has a reserved bit or opcode");
  }
  if (isControl(frame_)) {
    control_.clear();
    if (left_ <= kLongestShortLength && (header_[0] & kFinal) != 0) return {};
    return malformed("a control frame is too long, or in fragments");
  }
  if (message_.has_value() != (frame_ == Opcode::Continuation)) {
    return malformed("a message's fragments are out of order");
  }
  if (!message_) message_ = frame_;
  return {};
}

}  // namespace postern::http::websocket
