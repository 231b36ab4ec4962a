#pragma once

// For tests alone.

#include <sys/socket.h>

#include <array>
#include <memory>
#include <utility>

#include "async/testing.h"
#include "net/listener.h"
#include "net/socket.h"

namespace postern {

class StreamTest : public LoopTest {
 protected:
  using Pair = std::pair<std::unique_ptr<Stream>, std::unique_ptr<Stream>>;

  // The two ends of a TCP connection on loopback.
  Pair connectedPair() {
    const auto listener = Listener::onTcp({"127.0.0.1", 0}).value();
    auto near = await(Socket::connect(ip("127.0.0.1"), listener->address().port)).value();
    return {std::move(near),
            std::make_unique<Socket>(await(listener->accept()), Socket::Kind::Tcp)};
  }

  // What is written can be read at once, which a manual clock needs. TCP may take a moment.
  static Pair unixPair() {
    std::array<int, 2> ends{};
    EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
    return {std::make_unique<Socket>(Descriptor(ends[0]), Socket::Kind::UnixWithReset),
            std::make_unique<Socket>(Descriptor(ends[1]), Socket::Kind::Unix)};
  }

  void send(Stream& stream, std::string_view text) {
    EXPECT_THAT(await(stream.write(Bytes(text))), Succeeds());
  }
  void finish(Stream& stream) { EXPECT_THAT(await(stream.closeWrite()), Succeeds()); }

  // Reads until it has at least this much, or the input ends.
  std::string receive(Source& source, size_t count) {
    std::string text;
    while (text.size() < count) {
      const auto bytes = await(source.read());
      if (!bytes || bytes->empty()) break;
      text += bytes->view();
    }
    return text;
  }
  Result<std::string> receiveAll(Source& source) { return await(readAll(source, size_t{1} << 30)); }

  // Writes in batches, counting what has been taken, and then closes.
  static Task<> feed(Stream& stream, std::string_view text, size_t& taken) {
    while (taken < text.size()) {
      const std::string_view part = text.substr(taken, Bytes::kBatch);
      if (!co_await stream.write(Bytes(part))) co_return;
      taken += part.size();
    }
    std::ignore = co_await stream.closeWrite();
  }
};

}  // namespace postern
