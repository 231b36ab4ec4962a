// A balancer's PROXY header, which is the first thing read on the TLS port.

#include "net/proxy_protocol.h"

#include "base/encoding.h"
#include "target.h"

namespace postern::fuzz {
namespace {

bool checkProxyHeader(std::string_view input) {
  const auto parsed = proxy_protocol::parse(input);
  if (!accepted(parsed)) return false;
  if (!*parsed) {
    require(input.size() < 16 + 65'535);
    return false;
  }
  const proxy_protocol::Header& header = **parsed;
  require(header.size <= input.size());
  if (header.size == 0) {
    require(!header.client);
    return false;
  }
  // A TLS handshake is never taken for one.
  require(input.front() != '\x16');
  require(!header.client || header.client->ip().value().text() == header.client->host);
  // It is the same however much has come, and is not given early.
  require(proxy_protocol::parse(input.substr(0, header.size)).value().value().client ==
          header.client);
  require(!proxy_protocol::parse(input.substr(0, header.size - 1)).value());
  return true;
}

const Target kProxyHeader(
    "proxy-header", checkProxyHeader,
    {"PROXY TCP4 192.0.2.7 192.0.2.1 5000 443\r\n\x16", "PROXY TCP6 2001:db8::7 ::1 1 443\r\n",
     "PROXY UNKNOWN\r\n", fromHex("0d0a0d0a000d0a515549540a20000000").value(),
     fromHex("0d0a0d0a000d0a515549540a21110011c0000207c0000201138801bb040002000016").value()});

}  // namespace
}  // namespace postern::fuzz
