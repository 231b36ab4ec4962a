#include "nodes/approval/host/privilege.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace postern::host {
namespace {

constexpr uid_t kNobody = 65534;

bool becomeNobody() {
  return ::setgroups(0, nullptr) == 0 && ::setresgid(kNobody, kNobody, kNobody) == 0 &&
         ::setresuid(kNobody, kNobody, kNobody) == 0;
}

bool dropCapabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  return ::syscall(SYS_capset, &header, none.data()) == 0;
}

}  // namespace

Result<> dropPrivilege() {
  // It holds the kubelet's key, which nobody's other processes must not read from its memory.
  const bool dropped = (::geteuid() != 0 || becomeNobody()) && dropCapabilities() &&
                       ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                       ::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0;
  if (dropped) return {};
  return fail(Fault::Internal, "cannot give up privilege: {}", describeErrno(errno));
}

}  // namespace postern::host
