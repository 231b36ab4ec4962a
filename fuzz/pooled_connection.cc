// What the API server first writes on a connection to a node: an HTTP head, or a TLS ClientHello.

#include "routing/pooled_connection.h"

#include <optional>
#include <string>
#include <string_view>

#include "base/encoding.h"
#include "target.h"

namespace postern::fuzz {
namespace {

bool checkPooling(std::string_view input) {
  const std::optional<routing::Pooling> pooling = routing::poolingOf(input);
  if (pooling.value_or(routing::Pooling::None) == routing::Pooling::None) return false;
  require((pooling == routing::Pooling::Tls) == input.starts_with('\x16'));
  require(routing::poolingOf(std::string(input) + "Upgrade: websocket\r\n\r\n") == pooling);
  return true;
}

// A ClientHello with one cipher, which offers the protocols "a" and "h2".
const std::string kHelloInHex =
    "160301003a010000360303" + std::string(64, '0') + "00000213010100000b0010000700050161026832";

const Target kPooling("pooling", checkPooling,
                      {"GET / HTTP/1.1\r\nHost: pod\r\n\r\n", fromHex(kHelloInHex).value()});

}  // namespace
}  // namespace postern::fuzz
