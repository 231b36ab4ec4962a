#include "net/http/long_values.h"

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "net/http/huffman.h"

namespace postern::http {
namespace {

struct FrameHeader {
  static constexpr size_t kSize = 9;
  static constexpr size_t kLargestPayload = size_t{16} * 1024;

  static FrameHeader at(std::string_view bytes) {
    const uint8_t* raw = asOctets(bytes.data());
    return {size_t{raw[0]} << 16 | size_t{raw[1]} << 8 | raw[2], raw[3], raw[4],
            bytes.substr(5, 4)};
  }

  [[nodiscard]] bool has(uint8_t flag) const { return (flags & flag) != 0; }
  [[nodiscard]] bool beginsSplitHead() const {
    return type == NGHTTP2_HEADERS && !has(NGHTTP2_FLAG_END_HEADERS);
  }
  void appendTo(std::string& frames) const {
    frames += {0, static_cast<char>(length >> 8), static_cast<char>(length),
               static_cast<char>(type), static_cast<char>(flags)};
    frames += stream;
  }

  size_t length;
  uint8_t type;
  uint8_t flags;
  std::string_view stream;
};

// The HPACK block in one head's frames. Nothing if their padding is wrong.
std::optional<std::string> blockIn(std::string_view frames) {
  std::string block;
  while (!frames.empty()) {
    const FrameHeader frame = FrameHeader::at(frames);
    const std::string_view payload = frames.substr(FrameHeader::kSize, frame.length);
    frames.remove_prefix(FrameHeader::kSize + frame.length);
    const bool padded = frame.type == NGHTTP2_HEADERS && frame.has(NGHTTP2_FLAG_PADDED);
    const bool ranked = frame.type == NGHTTP2_HEADERS && frame.has(NGHTTP2_FLAG_PRIORITY);
    const size_t before = (padded ? 1U : 0U) + (ranked ? 5U : 0U);
    const size_t after = padded && !payload.empty() ? static_cast<uint8_t>(payload.front()) : 0;
    if (before + after > payload.size()) return std::nullopt;
    block += payload.substr(before, payload.size() - before - after);
  }
  return block;
}

std::string framesOf(std::string_view block, FrameHeader frame) {
  std::string frames;
  frame.flags &= NGHTTP2_FLAG_END_STREAM;
  do {
    frame.length = std::min(block.size(), FrameHeader::kLargestPayload);
    if (frame.length == block.size()) frame.flags |= NGHTTP2_FLAG_END_HEADERS;
    frame.appendTo(frames);
    frames += block.substr(0, frame.length);
    block.remove_prefix(frame.length);
    frame = {.type = NGHTTP2_CONTINUATION, .stream = frame.stream};
  } while (!block.empty());
  return frames;
}

// RFC 7541, 5.1.
std::optional<size_t> takeInteger(std::string_view& block, int prefixBits) {
  const auto take = [&] {
    const size_t byte = static_cast<uint8_t>(block.front());
    block.remove_prefix(1);
    return byte;
  };
  if (block.empty()) return std::nullopt;
  const size_t full = (size_t{1} << prefixBits) - 1;
  size_t value = take() & full;
  if (value < full) return value;
  for (int shift = 0; shift < 28 && !block.empty(); shift += 7) {
    const size_t byte = take();
    value += (byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

void appendPlainString(std::string& block, std::string_view text) {
  size_t size = text.size();
  block += static_cast<char>(std::min<size_t>(size, 0x7f));
  if (size >= 0x7f) {
    for (size -= 0x7f; size >= 0x80; size >>= 7) block += static_cast<char>(size | 0x80);
    block += static_cast<char>(size);
  }
  block += text;
}

std::optional<std::string_view> takeString(std::string_view& block) {
  const auto size = takeInteger(block, 7);
  if (!size || *size > block.size()) return std::nullopt;
  const std::string_view text = block.substr(0, *size);
  block.remove_prefix(*size);
  return text;
}

// Skips to the next value that is written out, and counts the fields before it. RFC 7541, 6.
bool skipToValue(std::string_view& block, size_t& fields) {
  while (!block.empty()) {
    const auto kind = static_cast<uint8_t>(block.front());
    const bool isIndexed = kind >= 0x80;
    const bool resizesTable = (kind & 0xe0) == 0x20;
    const auto index = takeInteger(block, isIndexed ? 7 : kind >= 0x40 ? 6 : resizesTable ? 5 : 4);
    if (!index) return false;
    if (!isIndexed && !resizesTable) return *index != 0 || takeString(block);
    if (isIndexed) ++fields;
  }
  return false;
}

}  // namespace

std::string LongValues::cut(std::string_view block, std::map<size_t, std::string>& whole,
                            Sizes sizes) {
  std::string shorter;
  std::string_view uncopied = block;
  for (size_t field = 0; skipToValue(block, field); ++field) {
    const std::string_view start = block;
    const auto encoded = takeString(block);
    if (!encoded) break;
    if (encoded->size() <= sizes.longest) continue;
    const bool isCoded = static_cast<uint8_t>(start.front()) >= 0x80;
    auto value = isCoded ? decodeHuffman(*encoded) : std::string(*encoded);
    if (!value) break;
    shorter += uncopied.substr(0, uncopied.size() - start.size());
    appendPlainString(shorter, std::string_view(*value).substr(0, sizes.kept));
    uncopied = block;
    whole.emplace(field, *std::move(value));
  }
  return shorter.append(uncopied);
}

const std::string* LongValues::Held::nextWhole() {
  const auto found = whole.find(fieldsSeen++);
  return found != whole.end() ? &found->second : nullptr;
}

Result<std::string_view> LongValues::pass(std::string_view& input) {
  forgetPassed();
  if (!held_) {
    const std::string_view ordinary = passOrdinary(input);
    if (!ordinary.empty() || input.empty()) return ordinary;
    held_ = std::make_unique<Held>();
  }
  return gather(input);
}

std::string_view LongValues::passOrdinary(std::string_view& input) {
  while (passing_ + FrameHeader::kSize <= input.size()) {
    const FrameHeader frame = FrameHeader::at(input.substr(passing_));
    if (frame.beginsSplitHead()) break;
    passing_ += FrameHeader::kSize + frame.length;
  }
  const std::string_view ordinary = input.substr(0, passing_);
  input.remove_prefix(ordinary.size());
  passing_ -= ordinary.size();
  return ordinary;
}

Result<std::string_view> LongValues::gather(std::string_view& input) {
  std::string& frames = held_->frames;
  const auto fillTo = [&](size_t size) {
    const std::string_view part = input.substr(0, size - std::min(size, frames.size()));
    frames += part;
    input.remove_prefix(part.size());
    return frames.size() >= size;
  };
  for (size_t& start = held_->lastFrame; fillTo(start + FrameHeader::kSize);
       start = frames.size()) {
    const FrameHeader frame = FrameHeader::at(std::string_view(frames).substr(start));
    const bool belongs = start == 0 ? frame.beginsSplitHead()
                                    : frame.type == NGHTTP2_CONTINUATION &&
                                          frame.stream == FrameHeader::at(frames).stream;
    // Either its header came in two reads, or it breaks a rule, which nghttp2 will say.
    if (!belongs || frame.length > FrameHeader::kLargestPayload) {
      passing_ = frame.length;
      held_->isPassed = true;
      return frames;
    }
    const size_t end = start + FrameHeader::kSize + frame.length;
    if (end > largest_) return fail(Fault::TooLarge, "a head's frames pass {} bytes", largest_);
    if (!fillTo(end)) break;
    if (!frame.has(NGHTTP2_FLAG_END_HEADERS)) continue;
    if (const auto block = blockIn(frames)) {
      frames = framesOf(cut(*block, held_->whole, {}), FrameHeader::at(frames));
    }
    held_->isPassed = true;
    return frames;
  }
  return std::string_view();
}

}  // namespace postern::http
