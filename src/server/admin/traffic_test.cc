#include "server/admin/traffic.h"

#include "net/testing.h"

namespace postern::admin {
namespace {

using TrafficTest = StreamTest;

TEST_F(TrafficTest, CountsAConnectionsBytesByItsFarEnd) {
  const auto [near, far] = connectedPair();
  const std::string nearEnd = static_cast<const Socket&>(*near).localAddress().text();
  ASSERT_THAT(await(near->write(Bytes("hello"))), Succeeds());
  ASSERT_EQ(await(far->read()).value().view(), "hello");

  const Traffic counted = await(measureTraffic()).value().at(nearEnd).value();
  EXPECT_EQ(counted.received, 5);
  EXPECT_EQ(counted.sent, 0);
}

}  // namespace
}  // namespace postern::admin
