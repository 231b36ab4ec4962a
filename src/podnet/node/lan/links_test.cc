#include "podnet/node/lan/links.h"

#include <algorithm>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "async/manual_clock.h"
#include "base/scope_exit.h"
#include "net/pki/authority.h"
#include "net/testing.h"
#include "net/tls/connection.h"
#include "podnet/node/lan/beacon.h"

namespace postern::podnet::lan {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class StallableStream final : public Stream {
 public:
  StallableStream(std::unique_ptr<Stream> stream, const bool& isStalled)
      : stream_(std::move(stream)), isStalled_(isStalled) {}

  Task<Result<Bytes>> read() override { return stream_->read(); }
  Task<Result<>> write(Bytes bytes) override { return stream_->write(std::move(bytes)); }
  Task<Result<>> closeWrite() override { return stream_->closeWrite(); }
  Task<Error> untilUnwritable() override { return stream_->untilUnwritable(); }
  [[nodiscard]] bool isStalled() const override { return isStalled_; }

 private:
  std::unique_ptr<Stream> stream_;
  const bool& isStalled_;
};

pki::Credential anyCredential() {
  return pki::Authority::create("any").issueWithNewKey({"any"}, pki::Usage::Client, 1h);
}

// An agent, whose router sends its own name on each link, and notes what comes.
struct LanNode {
  LanNode(std::string name, int number)
      : identity{std::move(name), anyCredential()},
        address(ip(fmt::format("192.168.1.{}", number))),
        ranges{cidr(fmt::format("10.42.{}.0/24", number))} {
    hear({});
  }

  [[nodiscard]] Neighbour asNeighbour() const {
    return {identity.node, identity.credential.key.fingerprint()};
  }
  void hear(std::vector<Assignment::Vouched> answers) {
    const Assignment assignment{
        .ranges = ranges, .neighbours = std::move(answers), .lanSecret = "secret"};
    EXPECT_THAT(links.follow(assignment, identity), Succeeds());
  }
  void hearVouchFor(const LanNode& other) { hear({{other.asNeighbour(), other.ranges}}); }

  Task<Result<>> serve(Stream& stream, std::vector<Cidr> itsRanges) {
    const auto place = served.insert(served.end(), std::move(itsRanges));
    const ScopeExit leave([&] { served.erase(place); });
    CO_TRY(co_await stream.write(Bytes(identity.node)));
    for (;;) {
      CO_TRY_ASSIGN(const Bytes bytes, co_await stream.read());
      if (bytes.empty()) co_return {};
      received += bytes.view();
    }
  }

  Identity identity;
  Ip address;
  std::vector<Cidr> ranges;
  std::list<std::vector<Cidr>> served;
  std::string received;
  std::vector<Neighbour> asked;
  int announcements = 0;
  Links links{{std::bind_front(&LanNode::serve, this),
               [this](std::vector<Neighbour> all) { asked = std::move(all); },
               [this] { ++announcements; }}};
};

class LinksTest : public StreamTest {
 protected:
  void pass(Duration duration = 1ms) { await(clock.advance(duration)); }

  void sendBeacon(LanNode& from, LanNode& to) {
    to.links.onBeacon(from.links.beaconFrom(from.address), from.address, to.address, [&] {
      ++dials;
      auto [near, far] = unixPair();
      from.links.onCall(std::make_unique<StallableStream>(std::move(far), isStalled), to.address);
      return std::make_unique<StallableStream>(std::move(near), isStalled);
    });
  }

  void link() {
    sendBeacon(low, high);
    pass();
    low.hearVouchFor(high);
    high.hearVouchFor(low);
    pass(1s);
    ASSERT_TRUE(areLinked());
  }
  [[nodiscard]] bool areLinked() const {
    return low.served == std::list(1, high.ranges) && high.served == std::list(1, low.ranges);
  }
  [[nodiscard]] bool areApart() const { return low.served.empty() && high.served.empty(); }

  std::unique_ptr<Stream> call(LanNode& node, const Ip& source, std::string_view first) {
    auto [near, far] = unixPair();
    node.links.onCall(std::move(far), source);
    send(*near, first);
    return std::move(near);
  }
  bool isClosed(Stream& stream) {
    const auto readsEnd = [](Stream& from) -> Task<bool> {
      const Result<Bytes> bytes = co_await from.read();
      co_return !bytes || bytes->empty();
    };
    return await(race(readsEnd(stream), then<bool>(clock.advance(1ms), false)));
  }

  ManualClock clock;
  bool isStalled = false;
  int dials = 0;
  LanNode low{"a", 1};
  LanNode high{"b", 2};
};

TEST_F(LinksTest, NeitherEndSendsUntilBothHaveTheServersWord) {
  for (auto [first, second] : {std::pair(&low, &high), std::pair(&high, &low)}) {
    sendBeacon(*first, *second);
    pass();
    EXPECT_THAT(low.asked, ElementsAre(high.asNeighbour()));
    EXPECT_THAT(high.asked, ElementsAre(low.asNeighbour()));
    first->hearVouchFor(*second);
    pass(1s);
    EXPECT_TRUE(areApart());
    second->hearVouchFor(*first);
    pass();
    EXPECT_TRUE(areLinked());
    for (LanNode* node : {first, second}) {
      node->links.close();
      node->hear({});
    }
  }
  EXPECT_EQ(low.received, "bb");
  EXPECT_EQ(high.received, "aa");
}

TEST_F(LinksTest, TwoThatCallEachOtherGetOneLinkAndThenCallNoMore) {
  sendBeacon(high, low);
  link();
  EXPECT_EQ(low.received, "b");
  EXPECT_EQ(high.received, "a");
  sendBeacon(high, low);
  sendBeacon(low, high);
  EXPECT_EQ(dials, 2);
}

TEST_F(LinksTest, ANodeDoesNotCallItself) {
  sendBeacon(low, low);
  EXPECT_EQ(dials, 0);
}

TEST_F(LinksTest, ALinkOutlastsAnAssignmentThatDoesNotMentionIt) {
  link();
  low.hear({});
  high.hear({});
  pass(1min);
  EXPECT_TRUE(areLinked());
  EXPECT_THAT(low.asked, ElementsAre(high.asNeighbour()));
}

TEST_F(LinksTest, ALinkEndsWhenTheServerStopsVouchingAndReturnsWhenItDoesAgain) {
  link();
  low.hear({{high.asNeighbour(), {}}});
  pass();
  EXPECT_TRUE(areApart());
  sendBeacon(low, high);
  pass(1s);
  EXPECT_TRUE(areApart());
  EXPECT_EQ(low.received, "b");
  const int announcements = low.announcements;
  low.hearVouchFor(high);
  EXPECT_GT(low.announcements, announcements);
  link();
}

TEST_F(LinksTest, AWordThatIsTakenBackBeforeTheOtherEndIsReadyCountsForNothing) {
  sendBeacon(low, high);
  pass();
  low.hearVouchFor(high);
  pass();
  low.hear({{high.asNeighbour(), {}}});
  high.hearVouchFor(low);
  pass();
  EXPECT_TRUE(areApart());
  EXPECT_THAT(low.received, IsEmpty());
}

TEST_F(LinksTest, ALinkEndsWhenEitherRangeChangesOrGoes) {
  link();
  high.ranges = {cidr("10.42.9.0/24")};
  low.hearVouchFor(high);
  pass();
  EXPECT_TRUE(areApart());
  link();
  low.ranges.clear();
  low.hear({});
  pass();
  EXPECT_TRUE(areApart());
  EXPECT_FALSE(low.links.isOpen());
  EXPECT_THAT(low.asked, IsEmpty());
}

TEST_F(LinksTest, AStalledLinkIsGivenUpAndMadeAgainAtANewAddressWithNoServer) {
  link();
  isStalled = true;
  pass(200ms);
  isStalled = false;
  pass(1s);
  EXPECT_TRUE(areLinked());

  const int announcements = low.announcements;
  isStalled = true;
  pass(500ms);
  EXPECT_TRUE(areApart());
  EXPECT_GT(low.announcements, announcements);
  isStalled = false;
  high.address = ip("192.168.1.99");
  sendBeacon(high, low);
  pass();
  EXPECT_TRUE(areLinked());
}

TEST_F(LinksTest, ANewKeyIsVouchedForAtOnce) {
  link();
  high.identity.credential = anyCredential();
  high.hear({});
  pass();
  EXPECT_TRUE(areApart());
  link();
  EXPECT_THAT(low.asked, testing::Contains(high.asNeighbour()));
}

TEST_F(LinksTest, ANamesakeWithAnotherKeyGetsNoLinkAndDisplacesNone) {
  link();
  LanNode namesake("a", 3);
  namesake.hearVouchFor(high);
  sendBeacon(high, namesake);
  pass();
  EXPECT_THAT(high.asked, testing::Contains(namesake.asNeighbour()));
  pass(1min);
  EXPECT_TRUE(areLinked());
  EXPECT_THAT(namesake.served, IsEmpty());
}

TEST_F(LinksTest, AStrangerGetsNoCallNoHandshakeAndNoQuestionToTheServer) {
  const Ip stranger = ip("192.168.1.66");
  for (const std::string& beacon : {beaconOf("b", stranger, "another secret"),
                                    high.links.beaconFrom(high.address), std::string(300, 'x')}) {
    low.links.onBeacon(beacon, stranger, low.address, [] {
      ADD_FAILURE() << "it called the stranger";
      return fail(Fault::Unreachable, "no");
    });
    EXPECT_TRUE(isClosed(*call(low, stranger, beacon)));
  }
  EXPECT_THAT(low.asked, IsEmpty());
}

TEST_F(LinksTest, ACallerWithoutACertificateIsRefused) {
  const auto connection = await(tls::Connection::connect(
      call(low, high.address, high.links.beaconFrom(high.address)),
      tls::Context::forClient(std::nullopt).value(), "a", "postern-lan/1"));
  ASSERT_THAT(connection, Succeeds());
  EXPECT_FALSE(receiveAll(**connection));
  EXPECT_THAT(low.asked, IsEmpty());
}

TEST_F(LinksTest, SilentCallersAreBoundedAndKeepNoNeighbourOut) {
  sendBeacon(low, high);
  pass();
  std::vector<std::unique_ptr<Stream>> callers(2 * Links::kMostSilentCallers);
  for (auto& caller : callers) caller = call(low, ip("192.168.1.66"), "post");
  pass();
  const auto isOpen = [this](const auto& caller) { return !isClosed(*caller); };
  EXPECT_EQ(std::ranges::count_if(callers, isOpen), Links::kMostSilentCallers);
  low.hearVouchFor(high);
  high.hearVouchFor(low);
  pass(3s);
  EXPECT_TRUE(areLinked());
  EXPECT_EQ(std::ranges::count_if(callers, isOpen), 0);
}

TEST_F(LinksTest, AHandshakeThatStopsIsGivenUp) {
  const auto caller = call(low, high.address, high.links.beaconFrom(high.address));
  pass(9s);
  EXPECT_FALSE(isClosed(*caller));
  pass(2s);
  EXPECT_TRUE(isClosed(*caller));
}

}  // namespace
}  // namespace postern::podnet::lan
