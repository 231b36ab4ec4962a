#include "nodes/approval/host/machine.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "net/netlink.h"
#include "nodes/approval/host/program.h"
#include "nodes/approval/host/readings.h"

namespace postern::host {
namespace {

constexpr size_t kLongestQuote = 256;

// The first of the files that can be read counts, as it does for the kubelet.
Result<> compareId(std::string_view what, const std::string& expected,
                   std::initializer_list<const char*> files) {
  if (expected.empty()) {
    return fail(Fault::Invalid, "the Node reports no {}, so nothing shows that this is its machine",
                what);
  }
  for (const char* file : files) {
    const auto text = readFile(file);
    if (!text) continue;
    if (trim(*text) == expected) return {};
    return fail(Fault::Invalid, R"(this is not the Node's machine: its {} is "{}", not "{}")", what,
                printable(trim(*text), 64), printable(expected, 64));
  }
  return fail(Fault::NotFound, "this machine has no {}: {} cannot be read", what, *files.begin());
}

// systemctl would take other characters for a pattern, or for a path.
bool isUnitName(std::string_view name) {
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789:-_.@\\";
  return !name.empty() && name.size() < 256 &&
         name.find_first_not_of(kAllowed) == std::string::npos;
}

// Empty for a link that has no kind, such as a physical one.
Result<std::string> kindOfLink(unsigned index) {
  const ifinfomsg link{.ifi_index = static_cast<int>(index)};
  TRY_ASSIGN(netlink::Answer answer,
             netlink::Answer::to(NETLINK_ROUTE, RTM_GETLINK, 0, netlink::bytesOf(link)));
  std::string kind;
  TRY(answer.readBatch([&](std::string_view body) {
    const std::string_view info = netlink::attributeIn(body, IFLA_LINKINFO, sizeof link);
    kind = netlink::attributeIn(info, IFLA_INFO_KIND);
  }));
  return kind.substr(0, kind.find('\0'));
}

}  // namespace

Result<std::string> checkIdentity(const std::string& machineId, const std::string& bootId) {
  TRY(compareId("machine ID", machineId, {"/etc/machine-id", "/var/lib/dbus/machine-id"}));
  TRY(compareId("boot ID", bootId, {"/proc/sys/kernel/random/boot_id"}));
  return "the machine ID and the boot ID are the Node's";
}

Result<std::string> checkService(const std::string& name, bool active) {
  if (!isUnitName(name)) {
    return fail(Fault::Invalid, "\"{}\" is not a unit's name", printable(name, kLongestQuote));
  }
  const auto listing =
      outputOf({"systemctl", "show", "--property=LoadState,ActiveState", "--", name});
  if (!listing) return listing.error().within("the state of {} is not known", name);
  const std::string_view state = propertyIn(*listing, "ActiveState");
  if (state.empty()) return fail(Fault::Unavailable, "systemctl gives no state for {}", name);

  // One that is starting or stopping is neither.
  const bool runs = state == "active" || state == "reloading";
  const bool rests = state == "inactive" || state == "failed";
  const bool isMissing = rests && propertyIn(*listing, "LoadState") == "not-found";
  std::string seen = name + " is " + (isMissing ? "not installed" : printable(state, 40));
  if (active ? runs : rests) return seen;
  return fail(Fault::Invalid, "{}, and must be {}", seen, active ? "active" : "inactive");
}

Result<std::string> checkAbsent(const std::string& path) {
  const std::string shown = printable(path, kLongestQuote);
  if (!path.starts_with('/') || path.contains('\0')) {
    return fail(Fault::Invalid, "\"{}\" is not an absolute path", shown);
  }
  struct stat status{};
  if (::lstat(path.c_str(), &status) == 0) return fail(Fault::Invalid, "{} exists", shown);
  const int code = errno;
  if (code == ENOENT || code == ENOTDIR) return shown + " does not exist";
  return fail(code == EACCES ? Fault::Forbidden : Fault::Internal, "cannot look for {}: {}", shown,
              describeErrno(code));
}

Result<std::string> checkLink(const std::string& name, const std::string& kind) {
  const std::string shown = printable(name, kLongestQuote);
  // The kernel would stop reading the name at either.
  const bool isWhole = !name.contains('\0') && !name.contains(':');
  const unsigned index = isWhole ? ::if_nametoindex(name.c_str()) : 0;
  if (index == 0) return fail(Fault::NotFound, "there is no link named \"{}\"", shown);
  const Result<std::string> asked = kindOfLink(index);
  if (!asked) return asked.error().within("asking the kernel");
  const std::string& actual = *asked;
  if (!actual.empty() && actual == kind) return fmt::format("{} is of type {}", shown, actual);
  return fail(Fault::Invalid, "{} is of {}, and must be of type \"{}\"", shown,
              actual.empty() ? "no type" : "type " + actual, printable(kind, kLongestQuote));
}

}  // namespace postern::host
