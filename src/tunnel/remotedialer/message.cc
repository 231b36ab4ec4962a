#include "tunnel/remotedialer/message.h"

#include <algorithm>
#include <array>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

namespace postern::tunnel::remotedialer {
namespace {

// v0.2 takes it as the time to dial; later versions ignore it.
constexpr int64_t kDeadlineMilliseconds = 15'000;

bool hasDeadline(Type type) { return type == Type::Data || type == Type::Connect; }

Type typeOf(int64_t number) {
  constexpr std::array kKnown{Type::Data,  Type::Connect, Type::Error,
                              Type::Pause, Type::Resume,  Type::Sync};
  for (const Type type : kKnown) {
    if (std::to_underlying(type) == number) return type;
  }
  return Type::Unknown;
}

}  // namespace

Result<std::optional<Head>> Head::parse(std::string_view& bytes) {
  const char* cursor = bytes.data();
  const char* const end = cursor + bytes.size();
  const auto take = [&] {
    return protozero::decode_zigzag64(protozero::decode_varint(&cursor, end));
  };
  try {
    take();
    const Head head{take(), typeOf(take())};
    if (hasDeadline(head.type)) take();
    bytes = {cursor, end};
    return head;
  } catch (const protozero::end_of_buffer_exception&) {
    return std::nullopt;
  } catch (const protozero::exception&) {
    return fail(Fault::Invalid, "a message's head has a number that is too long");
  }
}

std::string Head::encode(int64_t number) const {
  std::string bytes;
  const auto put = [&](int64_t value) {
    protozero::add_varint_to_buffer(&bytes, protozero::encode_zigzag64(value));
  };
  put(number);
  put(stream);
  put(std::to_underlying(type));
  if (hasDeadline(type)) put(kDeadlineMilliseconds);
  return bytes;
}

std::string encodeSync(const std::vector<int64_t>& streams) {
  std::string payload;
  for (const int64_t id : streams) {
    for (int shift = 0; shift < 64; shift += 8) payload += static_cast<char>(id >> shift);
  }
  return payload;
}

Result<std::vector<int64_t>> parseSync(std::string_view payload) {
  if (payload.size() % 8 != 0) return fail(Fault::Invalid, "a sync message ends within an id");
  std::vector<int64_t> streams(payload.size() / 8);
  for (size_t i = 0; i < payload.size(); ++i) {
    streams[i / 8] |= static_cast<int64_t>(uint64_t{static_cast<uint8_t>(payload[i])} << i % 8 * 8);
  }
  std::ranges::sort(streams);
  return streams;
}

}  // namespace postern::tunnel::remotedialer
