#include "net/pre_auth_limiter.h"

#include <atomic>
#include <deque>
#include <thread>

#include "net/testing.h"

namespace postern {
namespace {

class PreAuthLimiterTest : public StreamTest {
 protected:
  UnauthenticatedConnection& arrive(std::string_view address) {
    return all_.emplace_back(limiter_, ip(address));
  }

  // Of each in the order of arrival: '#' if it is there, and '.' if not.
  [[nodiscard]] std::string present() const {
    std::string marks;
    for (const UnauthenticatedConnection& connection : all_)
      marks += connection.hasLeft() ? '.' : '#';
    return marks;
  }

  PreAuthLimiter limiter_{16};
  ReadPacer pacer_;
  std::deque<UnauthenticatedConnection> all_;
};

TEST_F(PreAuthLimiterTest, TheAddressWithTheMostLosesItsOldest) {
  arrive("192.0.2.1");
  for (int i = 0; i < 17; ++i) arrive("192.0.2.2");
  EXPECT_EQ(present(), "#..###############");
  EXPECT_EQ(limiter_.size(), 16U);
  EXPECT_EQ(limiter_.evicted(), 2U);
  await(all_[1].untilEvicted());
}

TEST_F(PreAuthLimiterTest, AnEvictedConnectionCountsAsGoneOnlyUntilItIs) {
  arrive("192.0.2.1");
  const std::atomic<size_t> open = 2;
  EXPECT_TRUE(limiter_.makeRoom(open, 1));
  EXPECT_TRUE(limiter_.makeRoom(open, 1));
  all_.clear();
  EXPECT_FALSE(limiter_.makeRoom(open, 1));
}

TEST_F(PreAuthLimiterTest, ArrivalsOnAnotherThreadShareTheBudgetAndEvictFromThisOne) {
  TaskSet waiting;
  waiting.spawn(arrive("192.0.2.1").untilEvicted());
  const std::jthread other([this] {
    std::deque<UnauthenticatedConnection> crowd;
    for (int i = 0; i < 16; ++i) crowd.emplace_back(limiter_, ip("192.0.2.1"));
  });
  await(waiting.untilEmpty());
  EXPECT_EQ(limiter_.evicted(), 1U);
}

TEST_F(PreAuthLimiterTest, InAFloodFromManyAddressesANewcomersRequestDisplacesTheOldest) {
  for (int i = 16; i > 0; --i) arrive(fmt::format("192.0.2.{}", i));
  arrive("198.51.100.1").carry(PreAuthLimiter::kConnectionWeight + 5000);
  EXPECT_EQ(present(), "...##############");
}

TEST_F(PreAuthLimiterTest, BehindABalancerEachCountsAgainstItsClientsAddress) {
  arrive("10.0.0.1").moveTo(ip("192.0.2.1"));
  for (int i = 0; i < 17; ++i) arrive("10.0.0.1").moveTo(ip("192.0.2.2"));
  EXPECT_EQ(present(), "#..###############");
}

TEST_F(PreAuthLimiterTest, OneIpv6NetworkIsOneAddress) {
  arrive("2001:db8:0:1::1");
  for (int i = 1; i <= 16; ++i) arrive(fmt::format("2001:db8:0:2::{}", i));
  EXPECT_EQ(present(), "#.###############");
}

TEST_F(PreAuthLimiterTest, BehindOneAddressAHeavyOneGoesBeforeAnOlderOne) {
  arrive("192.0.2.1");
  UnauthenticatedConnection& laden = arrive("192.0.2.1");
  for (int i = 0; i < 3; ++i) {
    laden.carry(14 * PreAuthLimiter::kConnectionWeight);
    laden.putDown(14 * PreAuthLimiter::kConnectionWeight);
  }
  EXPECT_EQ(present(), "##");
  laden.carry(14 * PreAuthLimiter::kConnectionWeight + 1);
  EXPECT_EQ(present(), "#.");
}

TEST_F(PreAuthLimiterTest, WeightThatWasPutDownCountsAgainstNeitherAConnectionNorItsAddress) {
  arrive("192.0.2.1");
  arrive("192.0.2.2");
  UnauthenticatedConnection& laden = arrive("192.0.2.2");
  arrive("192.0.2.1");
  laden.carry(10 * PreAuthLimiter::kConnectionWeight);
  laden.putDown(10 * PreAuthLimiter::kConnectionWeight);
  const std::atomic<size_t> open = all_.size();
  size_t most = open;
  for (const std::string_view left : {".###", "..##", "...#", "...."}) {
    EXPECT_TRUE(limiter_.makeRoom(open, --most));
    EXPECT_EQ(present(), left);
  }
}

TEST_F(PreAuthLimiterTest, OneWhoHasLeftTakesNoRoomAndIsNeverEvicted) {
  for (int i = 0; i < 20; ++i) {
    UnauthenticatedConnection& known = arrive("192.0.2.1");
    known.carry(1000);
    known.leave();
    known.carry(100 * PreAuthLimiter::kConnectionWeight);
    known.putDown(1000);
  }
  const std::atomic<size_t> open = all_.size();
  EXPECT_FALSE(limiter_.makeRoom(open, open - 1));
  for (int i = 0; i < 16; ++i) arrive("192.0.2.1");
  EXPECT_EQ(limiter_.evicted(), 0U);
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

TEST_F(PreAuthLimiterTest, AReadThatIsCancelledAsItWaitsItsTurnLosesNothing) {
  UnauthenticatedConnection& connection = arrive("192.0.2.1");
  const auto stream = connection.paced(std::make_unique<EndlessStream>(), pacer_);
  stream->read().start();
  connection.leave();
  EXPECT_EQ(receive(*stream, 3), "012");
}

Task<> readOnce(UnauthenticatedConnection& connection, ReadPacer& pacer,
                std::vector<const UnauthenticatedConnection*>& order) {
  const auto stream = connection.paced(std::make_unique<EndlessStream>(), pacer);
  if (co_await stream->read()) order.push_back(&connection);
}

TEST_F(PreAuthLimiterTest, ACrowdReadsAFewInATurnAndANewcomerOvertakesIt) {
  PreAuthLimiter large(1000);
  std::deque<UnauthenticatedConnection> connections;
  std::vector<const UnauthenticatedConnection*> order;
  TaskSet reading;
  for (int i = 0; i < 500; ++i) {
    reading.spawn(readOnce(connections.emplace_back(large, ip("192.0.2.2")), pacer_, order));
  }
  reading.spawn(readOnce(connections.emplace_back(large, ip("192.0.2.1")), pacer_, order));

  size_t mostInATurn = 0;
  await([](const auto& done, size_t& most) -> Task<> {
    for (size_t before = 0; before < 501; before = done.size()) {
      co_await Loop::current().nextTurn();
      most = std::max(most, done.size() - before);
    }
  }(order, mostInATurn));
  EXPECT_EQ(mostInATurn, ReadPacer::kReadsPerTurn);
  EXPECT_EQ(order.at(1), &connections.back());
}

}  // namespace
}  // namespace postern
