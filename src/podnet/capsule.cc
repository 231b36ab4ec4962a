#include "podnet/capsule.h"

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <utility>

namespace postern::podnet {
namespace {

// RFC 9000, 16: the first two bits give the width.
constexpr uint32_t kFourBytesWide = 0x8000'0000;

std::optional<uint64_t> takeVarint(std::string_view& input) {
  if (input.empty()) return std::nullopt;
  const uint8_t* octets = asOctets(input.data());
  const size_t width = size_t{1} << (octets[0] >> 6);
  if (input.size() < width) return std::nullopt;
  uint64_t number = octets[0] & 0x3f;
  for (size_t i = 1; i < width; ++i) number = number << 8 | octets[i];
  input.remove_prefix(width);
  return number;
}

struct CapsuleHead {
  // Nothing if the input ends within it.
  static Result<std::optional<CapsuleHead>> at(std::string_view input) {
    std::string_view rest = input;
    const std::optional<uint64_t> type = takeVarint(rest);
    const std::optional<uint64_t> length = type ? takeVarint(rest) : std::nullopt;
    if (!length) return std::nullopt;
    const size_t size = input.size() - rest.size();
    if (*length > Capsule::kLargest - size)
      return fail(Fault::Invalid, "a capsule is larger than {} bytes", Capsule::kLargest);
    return CapsuleHead{*type, size, size + *length};
  }

  [[nodiscard]] Capsule in(std::string_view bytes, Bytes* buffer = nullptr) const {
    return {type, bytes.substr(0, wholeSize), bytes.substr(size, wholeSize - size), buffer};
  }

  uint64_t type;
  size_t size;
  size_t wholeSize;
};

}  // namespace

Bytes Capsule::of(uint64_t type, std::string_view value) {
  Bytes bytes = Bytes::withCapacity(kHeadSize + value.size());
  bytes.commit(kHeadSize);
  bytes.append(value);
  around(type, bytes.contents());
  return bytes;
}

Capsule Capsule::around(uint64_t type, std::span<char> whole) {
  uint8_t* head = asOctets(whole.data());
  head[0] = static_cast<uint8_t>(type);
  const auto length = static_cast<uint32_t>(whole.size() - kHeadSize);
  boost::endian::store_big_u32(head + 1, kFourBytesWide | length);
  return CapsuleHead{type, kHeadSize, whole.size()}.in({whole.data(), whole.size()});
}

Result<std::optional<Capsule>> CapsuleReader::next(std::string_view& input) {
  if (std::exchange(isPartialWhole_, false)) partial_ = {};
  if (partial_.empty()) {
    TRY_ASSIGN(const auto head, CapsuleHead::at(input));
    if (head && head->wholeSize <= input.size())
      return head->in(std::exchange(input, input.substr(head->wholeSize)));
  }
  for (;;) {
    TRY_ASSIGN(const auto head, CapsuleHead::at(partial_.view()));
    isPartialWhole_ = head && head->wholeSize == partial_.size();
    if (isPartialWhole_) return head->in(partial_.view(), &partial_);
    if (input.empty()) return std::nullopt;
    const size_t missing = head ? head->wholeSize - partial_.size() : 1;
    if (head && partial_.room().size() < missing) {
      const Bytes start = std::exchange(partial_, Bytes::withCapacity(head->wholeSize));
      partial_.append(start.view());
    }
    const std::string_view part = input.substr(0, missing);
    partial_.append(part);
    input.remove_prefix(part.size());
  }
}

Task<Result<>> readCapsules(Source& source, std::function<Result<>(const Capsule&)> take,
                            std::function<void()> flush) {
  for (CapsuleReader reader;; flush()) {
    CO_TRY_ASSIGN(const Bytes bytes, co_await source.read());
    if (bytes.empty()) co_return {};
    for (std::string_view input = bytes.view();;) {
      CO_TRY_ASSIGN(const std::optional<Capsule> capsule, reader.next(input));
      if (!capsule) break;
      CO_TRY(take(*capsule));
    }
  }
}

}  // namespace postern::podnet
