#include "podnet/node/router.h"

#include <array>

#include "async/manual_clock.h"
#include "net/testing.h"
#include "podnet/far_end.h"

namespace postern::podnet {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// This node has 10.42.1.0/24. A socket of datagrams stands for its TUN device.
class NodeRouter : public StreamTest {
 protected:
  NodeRouter() {
    router_.useRanges({cidr("10.42.0.0/16")}, {cidr("10.42.1.0/24")});
    std::array<int, 2> ends{};
    EXPECT_EQ(::socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends.data()), 0);
    kernel_ = Descriptor(ends[0]);
    device_.spawn(storeIn(failure_, router_.serveDevice(Descriptor(ends[1]))));
    server_.serve(router_.serveServer(*server_.near, [](std::string_view) { return Result<>(); }));
  }

  void settle() { await(clock_.advance(1ms)); }
  void fromPod(const Datagram& datagram) {
    const std::string bytes = datagram.bytes().substr(1);
    EXPECT_EQ(::write(kernel_.get(), bytes.data(), bytes.size()), std::ssize(bytes));
  }
  void from(FarEnd& end, const Datagram& datagram) { send(*end.own, datagram.capsule()); }

  std::vector<std::string> delivered() {
    settle();
    std::vector<std::string> packets;
    std::string room(Capsule::kLargest, '\0');
    for (ssize_t size = 0; (size = ::read(kernel_.get(), room.data(), room.size())) > 0;)
      packets.push_back(describe(Packet::kContext + room.substr(0, static_cast<size_t>(size))));
    return packets;
  }

  ManualClock clock_;
  Router router_;
  Descriptor kernel_;
  std::optional<Error> failure_;
  TaskSet device_;
  FarEnd server_{unixPair()};
};

TEST_F(NodeRouter, ANeighboursPacketsGoToItWhileItsLinkLasts) {
  {
    FarEnd neighbour(unixPair());
    neighbour.serve(router_.serveNeighbour(*neighbour.near, {cidr("10.42.2.0/24")}));
    fromPod({"10.42.1.2", "10.42.2.2", "one"});
    fromPod({"10.42.1.2", "10.42.3.2", "two"});
    fromPod({"10.42.1.2", "10.42.2.2", "one more"});
    settle();
    EXPECT_THAT(neighbour.packets(), testing::UnorderedElementsAre("10.42.1.2>10.42.2.2 one",
                                                                   "10.42.1.2>10.42.2.2 one more"));
  }
  fromPod({"10.42.1.2", "10.42.2.2", "three"});
  settle();
  EXPECT_THAT(server_.packets(),
              ElementsAre("10.42.1.2>10.42.3.2 two", "10.42.1.2>10.42.2.2 three"));
}

TEST_F(NodeRouter, DeliversOnlyToItsOwnRangeAndOnlyWhatTheSenderMaySay) {
  FarEnd neighbour(unixPair());
  neighbour.serve(router_.serveNeighbour(*neighbour.near, {cidr("10.42.2.0/24")}));
  from(neighbour, {"10.42.3.2", "10.42.1.2", "another's source"});
  from(neighbour, {"10.42.2.2", "10.42.3.2", "in transit"});
  from(server_, {"10.42.3.2", "192.168.1.1", "for the LAN"});
  from(server_, {"192.168.1.1", "10.42.1.2", "as the LAN"});
  from(server_, {"10.42.1.3", "10.42.1.2", "as a pod of its own"});
  EXPECT_THAT(delivered(), IsEmpty());

  from(neighbour, {"10.42.2.2", "10.42.1.2", "one"});
  EXPECT_THAT(delivered(), ElementsAre("10.42.2.2>10.42.1.2 one"));
  from(server_, {"10.42.3.2", "10.42.1.2", "two"});
  EXPECT_THAT(delivered(), ElementsAre("10.42.3.2>10.42.1.2 two"));
}

TEST_F(NodeRouter, WhatCannotLeaveIsUnreachableAtOnce) {
  fromPod({"10.42.3.2", "10.42.2.2", "forged"});
  fromPod({"10.42.1.0", "224.0.0.22", "the kernel's own"});
  EXPECT_THAT(delivered(), ElementsAre("10.42.2.2>10.42.3.2 unreachable"));
  EXPECT_THAT(server_.packets(), IsEmpty());

  finish(*server_.own);
  settle();
  fromPod({"10.42.1.2", "10.42.2.2"});
  EXPECT_THAT(delivered(), ElementsAre("10.42.2.2>10.42.1.2 unreachable"));
}

TEST_F(NodeRouter, WithNoDeviceItsPodsAreUnreachable) {
  device_.cancelAll();
  from(server_, {"10.42.3.2", "10.42.1.2"});
  settle();
  EXPECT_THAT(server_.packets(), ElementsAre("10.42.1.2>10.42.3.2 unreachable"));
}

TEST_F(NodeRouter, TheNewestTunnelIsUsedAndToldTheStatus) {
  router_.tellServers("status");
  FarEnd newer(unixPair());
  newer.serve(router_.serveServer(*newer.near, [](std::string_view) { return Result<>(); }));
  fromPod({"10.42.1.2", "10.42.2.2", "out"});
  from(server_, {"10.42.2.2", "10.42.1.2", "late"});
  EXPECT_THAT(delivered(), ElementsAre("10.42.2.2>10.42.1.2 late"));
  EXPECT_THAT(newer.packets(), ElementsAre("10.42.1.2>10.42.2.2 out"));
  EXPECT_EQ(newer.message, "status");
}

}  // namespace
}  // namespace postern::podnet
