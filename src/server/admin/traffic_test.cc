#include "server/admin/traffic.h"

#include <linux/netlink.h>

#include <cstring>
#include <limits>

#include "base/testing.h"

namespace postern::admin {
namespace {

Result<bool> noteRefusal(int code) {
  const nlmsghdr head{.nlmsg_len = sizeof(nlmsghdr) + sizeof code, .nlmsg_type = NLMSG_ERROR};
  std::string batch(head.nlmsg_len, '\0');
  std::memcpy(batch.data(), &head, sizeof head);
  std::memcpy(batch.data() + sizeof head, &code, sizeof code);
  TrafficByPeer all;
  return noteBatch(all, batch);
}

TEST(Traffic, ARefusalIsAnErrorWhateverItsCode) {
  EXPECT_THAT(noteRefusal(-EPERM), Fails(Fault::Internal, describeErrno(EPERM)));
  EXPECT_THAT(noteRefusal(std::numeric_limits<int>::min()), Fails(Fault::Internal, "4095"));
}

}  // namespace
}  // namespace postern::admin
