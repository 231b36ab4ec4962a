#include "net/proxy_protocol.h"

#include <cstdint>
#include <utility>

#include "base/text.h"

namespace postern::proxy_protocol {
namespace {

constexpr std::string_view kV1Signature = "PROXY ";
constexpr std::string_view kV2Signature{"\r\n\r\n\0\r\nQUIT\n", 12};
constexpr size_t kLongestV1Line = 107;
constexpr size_t kV2FixedSize = 16;

// Each is two fields of four bits.
constexpr uint8_t kV2Local = 0x20;
constexpr uint8_t kV2Proxy = 0x21;
constexpr uint8_t kUnspecified = 0x00;
constexpr uint8_t kTcpOverIpv4 = 0x11;
constexpr uint8_t kTcpOverIpv6 = 0x21;
constexpr uint8_t kUnixStream = 0x31;

std::unexpected<Error> malformed(std::string_view why) {
  return fail(Fault::Invalid, "its PROXY protocol header {}", why);
}

uint16_t bigEndianAt(std::string_view bytes, size_t at) {
  return static_cast<uint16_t>(static_cast<uint8_t>(bytes[at]) << 8 |
                               static_cast<uint8_t>(bytes[at + 1]));
}

// "PROXY TCP4 CLIENT SERVER CLIENT-PORT SERVER-PORT\r\n"
Result<std::optional<Header>> parseV1(std::string_view input) {
  const size_t end = input.substr(0, kLongestV1Line).find("\r\n");
  if (end == std::string_view::npos) {
    if (input.size() < kLongestV1Line) return std::nullopt;
    return malformed("has no end");
  }
  const auto fields = splitAt(input.substr(0, end), ' ');
  if (fields[1] == "UNKNOWN") return Header{end + 2};
  if (fields[1] != "TCP4" && fields[1] != "TCP6") return malformed("is not for TCP");
  if (fields.size() != 6) return malformed("does not have six fields");
  const auto client = Ip::parse(fields[2]);
  const auto port = parseNumber<uint16_t>(fields[4]);
  if (!client || !port || !Ip::parse(fields[3]) || !parseNumber<uint16_t>(fields[5])) {
    return malformed("has a bad address or port");
  }
  return Header{end + 2, HostPort{client->text(), *port}};
}

// The signature, a command, a family and a length; then both addresses, both ports, and extensions.
Result<std::optional<Header>> parseV2(std::string_view input) {
  if (input.size() < kV2FixedSize) return std::nullopt;
  const auto command = static_cast<uint8_t>(input[12]);
  const auto family = static_cast<uint8_t>(input[13]);
  if (command != kV2Local && command != kV2Proxy) {
    return malformed("has an unknown version or command");
  }
  const size_t size = kV2FixedSize + bigEndianAt(input, 14);
  if (input.size() < size) return std::nullopt;
  if (command == kV2Local || family == kUnspecified || family == kUnixStream) return Header{size};
  if (family != kTcpOverIpv4 && family != kTcpOverIpv6) return malformed("is not for TCP");

  const size_t width = family == kTcpOverIpv4 ? 4 : 16;
  const std::string_view body = input.substr(kV2FixedSize, size - kV2FixedSize);
  if (body.size() < 2 * width + 4) return malformed("is too short for its addresses");
  const Ip client = Ip::fromBytes(body.substr(0, width)).value();
  return Header{size, HostPort{client.text(), bigEndianAt(body, 2 * width)}};
}

}  // namespace

Result<std::optional<Header>> parse(std::string_view input) {
  if (input.starts_with(kV1Signature)) return parseV1(input);
  if (input.starts_with(kV2Signature)) return parseV2(input);
  if (kV1Signature.starts_with(input) || kV2Signature.starts_with(input)) return std::nullopt;
  return Header();
}

Task<Result<Connection>> accept(std::unique_ptr<Stream> stream, bool isTrusted) {
  for (Bytes input;;) {
    CO_TRY_ASSIGN(Bytes more, co_await stream->read());
    if (more.empty()) co_return fail(Fault::Broken, "connection closed by peer");
    if (input.empty()) {
      input = std::move(more);
    } else {
      input.append(more.view());
    }
    const std::string_view start = input.view();
    if (!isTrusted && (start.starts_with(kV1Signature) || start.starts_with(kV2Signature))) {
      co_return fail(Fault::Forbidden, "it sent a PROXY protocol header");
    }
    CO_TRY_ASSIGN(std::optional<Header> header, parse(start));
    if (!header) continue;
    input.consume(header->size);
    co_return Connection{withPrefix(std::move(input), std::move(stream)),
                         std::move(header->client)};
  }
}

}  // namespace postern::proxy_protocol
