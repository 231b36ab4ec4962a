#include "tunnel/konnectivity/packet.h"

#include <array>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/encoding.h"
#include "base/text.h"

namespace postern::tunnel::konnectivity {
namespace {

constexpr size_t kPrefixSize = 5;  // A flag for compression, and the size.
constexpr uint32_t kTypeField = 1;

// Protobuf's field numbers: of a type's payload, and of what that holds. Zero is none.
struct Fields {
  uint32_t payload;
  uint32_t stream = 0;
  uint32_t random = 0;
  uint32_t protocol = 0;
  uint32_t address = 0;
  uint32_t error = 0;
  uint32_t data = 0;
};
constexpr std::array<Fields, std::to_underlying(Packet::Type::Unknown)> kFields{{
    {.payload = 2, .random = 3, .protocol = 1, .address = 2},
    {.payload = 3, .stream = 2, .random = 3, .error = 1},
    {.payload = 5, .stream = 1},
    {.payload = 6, .stream = 2, .error = 1},
    {.payload = 4, .stream = 1, .data = 3},
    {.payload = 7, .random = 1},
    {.payload = 8},
}};

// All of a length-delimited field but its bytes.
void beginField(std::string& out, uint32_t field, size_t size) {
  protozero::add_varint_to_buffer(
      &out, protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited));
  protozero::add_varint_to_buffer(&out, size);
}

void readPayload(protozero::pbf_reader payload, const Fields& fields, Packet& packet) {
  const auto readNumber = [&](uint32_t field, int64_t& into) {
    const bool fits =
        payload.tag() == field && payload.wire_type() == protozero::pbf_wire_type::varint;
    if (fits) into = payload.get_int64();
    return fits;
  };
  const auto readText = [&](uint32_t field, std::string_view& into) {
    if (payload.tag() != field) return false;
    if (payload.wire_type() != protozero::pbf_wire_type::length_delimited) return false;
    const protozero::data_view text = payload.get_view();
    into = {text.data(), text.size()};
    return true;
  };
  while (payload.next()) {
    const bool known =
        readNumber(fields.stream, packet.stream) || readNumber(fields.random, packet.random) ||
        readText(fields.protocol, packet.protocol) || readText(fields.address, packet.address) ||
        readText(fields.error, packet.error) || readText(fields.data, packet.data);
    if (!known) payload.skip();
  }
}

Result<Packet> decodePacket(std::string_view message) try {
  // The type may come after the payload.
  uint64_t type = 0;
  for (protozero::pbf_reader reader(message.data(), message.size());
       reader.next(kTypeField, protozero::pbf_wire_type::varint);) {
    type = reader.get_uint64();
  }
  if (type >= kFields.size()) return Packet{Packet::Type::Unknown};
  Packet packet{static_cast<Packet::Type>(type)};
  for (protozero::pbf_reader reader(message.data(), message.size());
       reader.next(kFields[type].payload, protozero::pbf_wire_type::length_delimited);) {
    readPayload(reader.get_message(), kFields[type], packet);
  }
  return packet;
} catch (const protozero::exception& problem) {
  return fail(Fault::Invalid, "a packet is not valid protobuf: {}", problem.what());
}

}  // namespace

void Packet::appendTo(Bytes& out) const {
  const Fields& fields = kFields.at(std::to_underlying(type));
  std::string payload;
  protozero::pbf_writer inner(payload);
  for (const auto& [field, number] : {std::pair(fields.stream, stream), {fields.random, random}}) {
    if (number != 0) inner.add_int64(field, number);
  }
  for (const auto& [field, text] :
       {std::pair(fields.protocol, protocol), {fields.address, address}, {fields.error, error}}) {
    if (!text.empty()) inner.add_bytes(field, text.data(), text.size());
  }
  // The data comes last, so that it is copied only once.
  if (!data.empty()) beginField(payload, fields.data, data.size());

  std::string head(kPrefixSize, '\0');
  if (type != Type::DialRequest) {
    protozero::pbf_writer(head).add_enum(kTypeField, std::to_underlying(type));
  }
  beginField(head, fields.payload, payload.size() + data.size());
  head += payload;
  const size_t size = head.size() - kPrefixSize + data.size();
  for (size_t i = 1; i < kPrefixSize; ++i) {
    head[kPrefixSize - i] = static_cast<char>(size >> (8 * (i - 1)));
  }
  out.append(head);
  out.append(data);
}

void PacketReader::feed(Bytes input) {
  if (input_.empty()) {
    input_ = std::move(input);
  } else {
    input_.append(input.view());
  }
}

Result<std::optional<Packet>> PacketReader::next() {
  if (input_.empty()) input_ = {};
  const std::string_view bytes = input_.view();
  if (bytes.size() < kPrefixSize) return std::nullopt;
  if (bytes[0] != 0) return fail(Fault::Invalid, "a gRPC message is compressed");
  size_t size = 0;
  for (const char byte : bytes.substr(1, 4)) size = size << 8 | static_cast<uint8_t>(byte);
  if (size > kLargestMessage) {
    return fail(Fault::TooLarge, "a gRPC message has more than {} bytes", kLargestMessage);
  }
  if (bytes.size() < kPrefixSize + size) return std::nullopt;
  input_.consume(kPrefixSize + size);
  return decodePacket(bytes.substr(kPrefixSize, size));
}

Result<http::Response> acceptCall(const http::Request& request, http::Takeover serve) {
  constexpr std::string_view kGrpc = "application/grpc";
  if (!request.overHttp2 || request.method != "POST" ||
      !request.headers.get("content-type").starts_with(kGrpc)) {
    return fail(Fault::Invalid, "this takes gRPC, over HTTP/2");
  }
  return http::Response{.headers = {{"content-type", kGrpc}},
                        .takeover = std::make_unique<http::Takeover>(std::move(serve))};
}

http::Headers trailersFor(const Result<>& outcome) {
  if (outcome) return {{"grpc-status", "0"}};
  const Fault fault = outcome.error().fault;
  // INVALID_ARGUMENT, RESOURCE_EXHAUSTED and UNAVAILABLE.
  const char* status = fault == Fault::Invalid ? "3" : fault == Fault::TooLarge ? "8" : "14";
  return {{"grpc-status", status},
          {"grpc-message", percentEncode(printable(outcome.error().message))}};
}

}  // namespace postern::tunnel::konnectivity
