#include "podnet/packet.h"

#include <functional>

#include "async/manual_clock.h"
#include "async/testing.h"
#include "podnet/messages.h"
#include "podnet/testing.h"
#include "podnet/unreachable.h"

namespace postern::podnet {
namespace {

bool isTaken(const std::string& datagram) { return Packet::in(datagram).has_value(); }

bool takesSegmentWith(const std::function<void(Datagram&)>& change) {
  Datagram segment = Datagram::segment("10.42.1.2", "10.42.2.2", 3000);
  change(segment);
  return isTaken(segment.bytes());
}

TEST(Packets, OfBothFamiliesAreTakenUpToTheLargest) {
  EXPECT_EQ(describe(Datagram{"10.42.1.2", "10.42.2.2"}.bytes()), "10.42.1.2>10.42.2.2 payload!");
  EXPECT_EQ(describe(Datagram{"fd42::1", "fd42::2"}.bytes()), "fd42::1>fd42::2 payload!");
  EXPECT_TRUE(isTaken(Datagram::segment("10.42.1.2", "10.42.2.2", 65'515).bytes()));
  const Datagram largest = Datagram::segment("fd42::1", "fd42::2", 65'535);
  EXPECT_TRUE(isTaken(largest.bytes()));
  EXPECT_LE(largest.capsule().size(), Capsule::kLargest);
}

TEST(Packets, MustHaveTheLengthThatTheyState) {
  for (const Datagram& one : {Datagram{"10.42.1.2", "10.42.2.2"}, Datagram{"fd42::1", "fd42::2"}}) {
    const std::string whole = one.bytes();
    for (size_t size = 0; size < whole.size(); ++size) EXPECT_FALSE(isTaken(whole.substr(0, size)));
    EXPECT_FALSE(isTaken(whole + "x"));
  }
}

TEST(Packets, ThatCouldArriveElsewhereThanTheySayAreRefused) {
  constexpr size_t kIpAt = 1 + Packet::kOffloadHeaderSize;
  std::string withOptions = Datagram{"10.42.1.2", "10.42.2.2"}.bytes();
  withOptions[kIpAt] = 0x46;
  EXPECT_FALSE(isTaken(withOptions));

  std::string mapped = Datagram{"fd42::1", "fd42::2"}.bytes();
  mapped.replace(kIpAt + 8, 16, std::string(10, '\0') + "\xff\xff\x0a\x2a\x01\x02");
  EXPECT_FALSE(isTaken(mapped));

  Datagram overwritesSource{.from = "10.42.1.2", .to = "10.42.2.2", .flags = 1};
  overwritesSource.checksumOffset = 14;
  EXPECT_FALSE(isTaken(overwritesSource.bytes()));
}

TEST(Packets, AskOnlyForOffloadsThatFitThem) {
  EXPECT_TRUE(takesSegmentWith([](Datagram& one) { one.headersSize = 3020; }));
  EXPECT_FALSE(takesSegmentWith([](Datagram& one) { one.headersSize = 3021; }));
  EXPECT_FALSE(takesSegmentWith([](Datagram& one) { one.flags = 0; }));
  EXPECT_FALSE(takesSegmentWith([](Datagram& one) { one.flags = 5; }));
  EXPECT_FALSE(takesSegmentWith([](Datagram& one) { one.segmentation = 4; }));
  EXPECT_FALSE(takesSegmentWith([](Datagram& one) { one.segmentation = 3; }));
  EXPECT_FALSE(takesSegmentWith([](Datagram& one) { one.segmentSize = 1; }));
  EXPECT_FALSE(takesSegmentWith([](Datagram& one) { one.protocol = IPPROTO_UDP; }));
  EXPECT_FALSE(takesSegmentWith([](Datagram& one) { one.fragment = 0x2000; }));
  EXPECT_FALSE(takesSegmentWith([](Datagram& one) { one.checksumStart = 24; }));
  EXPECT_FALSE(takesSegmentWith([](Datagram& one) { one.checksumOffset = 2999; }));
  EXPECT_FALSE(takesSegmentWith([](Datagram& one) { one.payload.resize(19); }));

  Datagram afterExtension = Datagram::segment("fd42::1", "fd42::2", 3000);
  afterExtension.checksumStart = 48;
  EXPECT_FALSE(isTaken(afterExtension.bytes()));
  afterExtension.protocol = IPPROTO_DSTOPTS;
  EXPECT_TRUE(isTaken(afterExtension.bytes()));
}

TEST(Packets, OfOneConnectionAreOneFlow) {
  const auto flowOf = [](std::string payload) {
    const std::string bytes = Datagram{"10.42.1.2", "10.42.2.2", std::move(payload)}.bytes();
    return Packet::in(bytes).value().flow();
  };
  EXPECT_EQ(flowOf("portone"), flowOf("porttwo"));
  EXPECT_NE(flowOf("portone"), flowOf("sortone"));
}

class Unreachable : public LoopTest {
 protected:
  std::optional<std::string> replyTo(const std::string& datagram) {
    return replies_.to(Packet::in(datagram).value());
  }

  ManualClock clock_;
  UnreachableReplies replies_;
};

TEST_F(Unreachable, QuotesThePacketAndIsNeverAnswered) {
  for (const auto& [from, to] : {std::pair{"10.42.1.2", "10.42.2.2"}, {"fd42::1", "fd42::2"}}) {
    const std::string sent = Datagram::segment(from, to, 60'000).bytes();
    const std::string reply = replyTo(sent).value();
    EXPECT_EQ(describe(reply), fmt::format("{}>{} unreachable", to, from));
    EXPECT_TRUE(reply.ends_with(Packet::in(sent).value().ip.substr(0, 512)));
    EXPECT_EQ(replyTo(reply), std::nullopt);
  }
  EXPECT_EQ(replyTo(Datagram{.from = "10.42.1.2", .to = "10.42.2.2", .fragment = 185}.bytes()),
            std::nullopt);
}

TEST_F(Unreachable, IsSentAHundredTimesASecond) {
  const std::string sent = Datagram{"10.42.1.2", "10.42.2.2"}.bytes();
  for (int second = 0; second < 2; ++second) {
    int replies = 0;
    for (int i = 0; i < 300; ++i) replies += replyTo(sent) ? 1 : 0;
    EXPECT_EQ(replies, 100);
    await(clock_.advance(1s));
  }
}

TEST(PodNetworkMessages, AreBoundedAndKeepTextText) {
  const NodeStatus status{"a\x1b[2Jb", {{"shop", "key"}}};
  const NodeStatus read = NodeStatus::decode(status.encode()).value();
  EXPECT_EQ(read.neighbours, status.neighbours);
  EXPECT_FALSE(read.trouble.contains('\x1b'));

  const NodeStatus crowd{"", std::vector<Neighbour>(kMostNeighbours + 1, {"shop", "key"})};
  EXPECT_THAT(NodeStatus::decode(crowd.encode()), Fails(Fault::Invalid, "more than 64"));
  const NodeStatus misnamed{"", {{"sh\nop", "key"}}};
  EXPECT_THAT(NodeStatus::decode(misnamed.encode()), Fails(Fault::Invalid, "malformed"));
}

}  // namespace
}  // namespace postern::podnet
