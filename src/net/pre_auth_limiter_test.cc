#include "net/pre_auth_limiter.h"

#include <deque>

#include "net/testing.h"

namespace postern {
namespace {

class LobbyTest : public StreamTest {
 protected:
  Stranger& arrive(std::string_view address) { return all_.emplace_back(lobby_, ip(address)); }

  // Of each in the order of arrival: '#' if it is there, and '.' if not.
  [[nodiscard]] std::string present() const {
    std::string marks;
    for (const Stranger& stranger : all_) marks += stranger.hasLeft() ? '.' : '#';
    return marks;
  }

  Lobby::Totals everywhere_;
  Lobby lobby_{16, everywhere_};
  std::deque<Stranger> all_;
};

TEST_F(LobbyTest, TheAddressWithTheMostLosesItsOldest) {
  arrive("192.0.2.1");
  for (int i = 0; i < 17; ++i) arrive("192.0.2.2");
  EXPECT_EQ(present(), "#..###############");
  EXPECT_EQ(lobby_.size(), 16U);
  EXPECT_EQ(lobby_.evicted(), 2U);
  await(all_[1].untilEvicted());

  EXPECT_EQ(everywhere_.present, 16U);
  EXPECT_EQ(everywhere_.leaving, 2U);
  all_.clear();
  EXPECT_EQ(everywhere_.present, 0U);
  EXPECT_EQ(everywhere_.leaving, 0U);
}

TEST_F(LobbyTest, InAFloodFromManyAddressesANewcomersRequestDisplacesTheOldest) {
  for (int i = 16; i > 0; --i) arrive(fmt::format("192.0.2.{}", i));
  arrive("198.51.100.1").carry(Lobby::kConnectionWeight + 5000);
  EXPECT_EQ(present(), "...##############");
}

TEST_F(LobbyTest, BehindABalancerEachCountsAgainstItsClientsAddress) {
  arrive("10.0.0.1").moveTo(ip("192.0.2.1"));
  for (int i = 0; i < 17; ++i) arrive("10.0.0.1").moveTo(ip("192.0.2.2"));
  EXPECT_EQ(present(), "#..###############");
}

TEST_F(LobbyTest, OneIpv6NetworkIsOneAddress) {
  arrive("2001:db8:0:1::1");
  for (int i = 1; i <= 16; ++i) arrive(fmt::format("2001:db8:0:2::{}", i));
  EXPECT_EQ(present(), "#.###############");
}

TEST_F(LobbyTest, BehindOneAddressAHeavyOneGoesBeforeAnOlderOne) {
  arrive("192.0.2.1");
  Stranger& laden = arrive("192.0.2.1");
  for (int i = 0; i < 3; ++i) {
    laden.carry(14 * Lobby::kConnectionWeight);
    laden.putDown(14 * Lobby::kConnectionWeight);
  }
  EXPECT_EQ(present(), "##");
  laden.carry(14 * Lobby::kConnectionWeight + 1);
  EXPECT_EQ(present(), "#.");
}

TEST_F(LobbyTest, WeightThatWasPutDownCountsAgainstNeitherAStrangerNorItsAddress) {
  arrive("192.0.2.1");
  arrive("192.0.2.2");
  Stranger& laden = arrive("192.0.2.2");
  arrive("192.0.2.1");
  laden.carry(10 * Lobby::kConnectionWeight);
  laden.putDown(10 * Lobby::kConnectionWeight);
  for (const std::string_view left : {".###", "..##", "...#", "...."}) {
    EXPECT_TRUE(lobby_.evictOne());
    EXPECT_EQ(present(), left);
  }
}

TEST_F(LobbyTest, OneWhoHasLeftTakesNoRoomAndIsNeverEvicted) {
  for (int i = 0; i < 20; ++i) {
    Stranger& known = arrive("192.0.2.1");
    known.carry(1000);
    known.leave();
    known.carry(100 * Lobby::kConnectionWeight);
    known.putDown(1000);
  }
  EXPECT_FALSE(lobby_.evictOne());
  for (int i = 0; i < 16; ++i) arrive("192.0.2.1");
  EXPECT_EQ(lobby_.evicted(), 0U);
}

class EndlessStream final : public Stream {
 public:
  Task<Result<Bytes>> read() override { co_return Bytes(std::to_string(reads_++)); }
  Task<Result<>> write(Bytes /*bytes*/) override { co_return {}; }
  Task<Result<>> closeWrite() override { co_return {}; }
  Task<Error> untilUnwritable() override { co_return {}; }

 private:
  int reads_ = 0;
};

TEST_F(LobbyTest, AReadThatIsCancelledAsItWaitsItsTurnLosesNothing) {
  Stranger& stranger = arrive("192.0.2.1");
  const auto stream = stranger.paced(std::make_unique<EndlessStream>());
  stream->read().start();
  stranger.leave();
  EXPECT_EQ(receive(*stream, 3), "012");
}

Task<> readOnce(Stranger& stranger, std::vector<const Stranger*>& order) {
  const auto stream = stranger.paced(std::make_unique<EndlessStream>());
  if (co_await stream->read()) order.push_back(&stranger);
}

TEST_F(LobbyTest, ACrowdReadsAFewInATurnAndANewcomerOvertakesIt) {
  Lobby large(1000, everywhere_);
  std::deque<Stranger> strangers;
  std::vector<const Stranger*> order;
  TaskSet reading;
  for (int i = 0; i < 500; ++i) {
    reading.spawn(readOnce(strangers.emplace_back(large, ip("192.0.2.2")), order));
  }
  reading.spawn(readOnce(strangers.emplace_back(large, ip("192.0.2.1")), order));

  size_t mostInATurn = 0;
  await([](const auto& done, size_t& most) -> Task<> {
    for (size_t before = 0; before < 501; before = done.size()) {
      co_await Loop::current().nextTurn();
      most = std::max(most, done.size() - before);
    }
  }(order, mostInATurn));
  EXPECT_EQ(mostInATurn, Lobby::kReadsPerTurn);
  EXPECT_EQ(order.at(1), &strangers.back());
}

}  // namespace
}  // namespace postern
