#include "connection.h"

#include <algorithm>
#include <array>
#include <span>
#include <stdexcept>

#include "http1.h"
#include "http2.h"

namespace postern::load {

std::unique_ptr<Connection> Connection::open(const Endpoint& endpoint) {
  if (endpoint.multiplexes()) return std::make_unique<Http2Connection>(endpoint);
  return std::make_unique<Http1Connection>(endpoint);
}

void Connection::exchange() {
  send(takeOutput());
  parse(receive());
}

void Connection::exchangeBefore(Clock::time_point deadline) {
  send(takeOutput());
  if (socket_.awaitInput(deadline)) parse(receive());
}

void Connection::send(std::string_view bytes) const {
  socket_.write(std::as_bytes(std::span(bytes)));
}

std::string_view Connection::receive() const {
  thread_local std::array<char, 65536> buffer;
  const size_t count = socket_.read(std::as_writable_bytes(std::span(buffer)));
  if (count == 0) throw std::runtime_error("the server closed the connection");
  return {buffer.data(), count};
}

void Connection::onStatus(int32_t stream, std::string_view digits) {
  under_way_.at(stream).status = std::stoi(std::string(digits));
}

void Connection::onBody(int32_t stream, std::string_view bytes) {
  Response& response = under_way_.at(stream);
  response.bytes += bytes.size();
  if (!asks_for_protobuf_) {
    response.events += static_cast<size_t>(std::ranges::count(bytes, '\n'));
    return;
  }
  for (const char byte : bytes) {
    if (response.length_bytes++ < 4) {
      response.unread = response.unread << 8 | static_cast<unsigned char>(byte);
    } else if (--response.unread == 0) {
      response.length_bytes = 0;
      ++response.events;
    }
  }
}

void Connection::onEnd(int32_t stream, bool whole) {
  Response& response = ended_.emplace_back(under_way_.at(stream));
  response.ended = Clock::now();
  if (!whole) response.status = 0;
  under_way_.erase(stream);
}

}  // namespace postern::load
