#include "net/netlink.h"

#include <linux/rtnetlink.h>
#include <net/if.h>

#include <cerrno>
#include <limits>

#include "base/testing.h"

namespace postern::netlink {
namespace {

Result<std::string> nameOfLink(int index) {
  const ifinfomsg link{.ifi_index = index};
  TRY_ASSIGN(Answer answer, Answer::to(NETLINK_ROUTE, RTM_GETLINK, 0, bytesOf(link)));
  std::string name;
  TRY(answer.readBatch([&](std::string_view body) {
    EXPECT_EQ(structIn<ifinfomsg>(body).ifi_index, index);
    EXPECT_EQ(attributeIn(body, IFLA_LINKINFO, sizeof link), "");
    name = attributeIn(body, IFLA_IFNAME, sizeof link);
  }));
  return name.substr(0, name.find('\0'));
}

TEST(Netlink, GivesTheKernelsAnswerOrItsRefusal) {
  EXPECT_EQ(nameOfLink(static_cast<int>(::if_nametoindex("lo"))).value(), "lo");
  EXPECT_THAT(nameOfLink(std::numeric_limits<int>::max()),
              Fails(Fault::Internal, describeErrno(ENODEV)));
}

}  // namespace
}  // namespace postern::netlink
