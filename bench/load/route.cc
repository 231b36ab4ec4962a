#include "route.h"

#include <array>
#include <span>
#include <stdexcept>
#include <string_view>

namespace postern::load {
namespace {

void askProxy(const Socket& socket, const std::string& authority) {
  const std::string request =
      "CONNECT " + authority + " HTTP/1.1\r\nHost: " + authority + "\r\n\r\n";
  socket.write(std::as_bytes(std::span(request)));

  // The target never speaks first, so this cannot read past the proxy's own answer.
  std::array<char, 4096> buffer{};
  std::string_view head;
  while (!head.contains("\r\n\r\n")) {
    const size_t count =
        socket.read(std::as_writable_bytes(std::span(buffer).subspan(head.size())));
    if (count == 0) throw std::runtime_error("the proxy gave no whole answer to CONNECT");
    head = {buffer.data(), head.size() + count};
  }
  if (!head.starts_with("HTTP/1.1 200") && !head.starts_with("HTTP/1.0 200")) {
    throw std::runtime_error("the proxy answered " + std::string(head.substr(0, head.find('\r'))));
  }
}

}  // namespace

Socket Route::open(const Request& request) const {
  Socket socket = Socket::connect(address, patience);
  if (!authority.empty()) askProxy(socket, authority);
  socket.send(request);
  return socket;
}

}  // namespace postern::load
