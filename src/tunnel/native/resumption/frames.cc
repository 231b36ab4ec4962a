#include "tunnel/native/resumption/frames.h"

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <utility>

namespace postern::tunnel::native {
namespace {

constexpr size_t kOffsetAt = 1;
constexpr size_t kCountAt = 9;
// No stream gets there, and sums stay far from overflowing.
constexpr uint64_t kLargestOffset = uint64_t{1} << 62;

}  // namespace

void Frame::appendHeaderTo(Bytes& bytes) const {
  std::array<uint8_t, kHeaderSize> header{std::to_underlying(type)};
  boost::endian::store_big_u64(&header[kOffsetAt], offset);
  boost::endian::store_big_u32(&header[kCountAt], count);
  bytes.append(asText(header.data(), header.size()));
}

Result<std::optional<Frame>> FrameReader::next(std::string_view& input) {
  while (payloadLeft_ == 0) {
    const size_t taken = input.copy(&header_[headerSize_], header_.size() - headerSize_);
    input.remove_prefix(taken);
    headerSize_ += static_cast<uint8_t>(taken);
    if (headerSize_ < header_.size()) return std::nullopt;
    headerSize_ = 0;

    const uint8_t* header = asOctets(header_.data());
    const uint64_t offset = boost::endian::load_big_u64(header + kOffsetAt);
    const uint32_t count = boost::endian::load_big_u32(header + kCountAt);
    if (header[0] > std::to_underlying(Frame::Type::Reset))
      return fail(Fault::Invalid, "a frame has the unknown type {}", header[0]);
    if (offset > kLargestOffset) return fail(Fault::Invalid, "a frame's offset is too large");
    const auto type = static_cast<Frame::Type>(header[0]);
    if (type != Frame::Type::Data) return Frame{type, offset, count};
    payloadOffset_ = offset;
    payloadLeft_ = count;
  }
  if (input.empty()) return std::nullopt;
  const auto count = static_cast<uint32_t>(std::min<size_t>(payloadLeft_, input.size()));
  const Frame piece{Frame::Type::Data, payloadOffset_, count, input.substr(0, count)};
  input.remove_prefix(count);
  payloadOffset_ += count;
  payloadLeft_ -= count;
  return piece;
}

}  // namespace postern::tunnel::native
