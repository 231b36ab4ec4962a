#include "net/acceptor.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "async/manual_clock.h"
#include "base/text.h"
#include "net/testing.h"

namespace postern {
namespace {

// The clock stands still, so no caller is too slow to be placed.
class Accepting : protected ManualClock, public StreamTest {
 protected:
  void TearDown() override {
    await(acceptor_->close());
    await(threads_.stop());
  }

  void start(Acceptor::Place place = {}) {
    auto listener = Listener::onTcp({"127.0.0.1", 0}).value();
    port_ = listener->address().port;
    acceptor_.emplace(threads_, std::move(listener), std::bind_front(&Accepting::answer, this),
                      std::move(place));
  }

  // Says on which worker it runs, and what it has read.
  Task<> answer(size_t worker, Descriptor connection) {
    Socket socket(std::move(connection), Socket::Kind::Tcp);
    const auto heard = co_await readAll(socket, 100);
    EXPECT_TRUE(threads_.loop(worker).isCurrent());
    std::ignore = co_await socket.write(Bytes(fmt::format("{}:{}", worker, heard.value_or("?"))));
    std::ignore = co_await socket.closeWrite();
  }

  Result<std::unique_ptr<Socket>> call() { return await(Socket::connect(ip("127.0.0.1"), port_)); }

  std::string ask(Stream& stream, std::string_view text) {
    send(stream, text);
    finish(stream);
    return receiveAll(stream).value_or("cut");
  }

  WorkerThreads threads_{3};
  uint16_t port_ = 0;
  std::optional<Acceptor> acceptor_;
};

TEST_F(Accepting, CallersGoToTheWorkersInTurnSinglyOrInACrowd) {
  start();
  for (size_t i = 0; i < 6; ++i) EXPECT_EQ(ask(*call().value(), "a"), fmt::format("{}:a", i % 3));
  std::vector<std::unique_ptr<Socket>> crowd(60);
  for (auto& caller : crowd) caller = call().value();
  for (size_t i = 0; i < crowd.size(); ++i)
    EXPECT_EQ(ask(*crowd[i], "b"), fmt::format("{}:b", i % 3));
}

TEST_F(Accepting, CallersThatStayAreSpreadThoughEveryThirdIsOne) {
  start();
  std::vector<std::unique_ptr<Socket>> staying(18);
  for (auto& caller : staying) {
    caller = call().value();
    for (int brief = 0; brief < 2; ++brief) ask(*call().value(), "a");
  }
  std::array<size_t, 3> held{};
  for (const auto& caller : staying)
    ++held.at(parseNumber<size_t>(ask(*caller, "").substr(0, 1)).value());
  EXPECT_LE(std::ranges::max(held), 9U);
}

TEST_F(Accepting, FirstBytesMayPlaceACallerAndStayUnread) {
  start(parseNumber<size_t>);
  for (const std::string_view wanted : {"2", "2", "0", "1", "2"})
    EXPECT_EQ(ask(*call().value(), wanted), fmt::format("{0}:{0}", wanted));
  EXPECT_EQ(ask(*call().value(), "any"), "0:any");
  EXPECT_EQ(ask(*call().value(), ""), "1:");
}

TEST_F(Accepting, ClosingRefusesNewCallersAndKeepsTheOld) {
  start();
  const auto early = call().value();
  EXPECT_EQ(ask(*call().value(), "a"), "1:a");
  await(acceptor_->close());
  EXPECT_THAT(call(), Fails(Fault::Unreachable, "refused"));
  EXPECT_EQ(ask(*early, "b"), "0:b");
}

}  // namespace
}  // namespace postern
