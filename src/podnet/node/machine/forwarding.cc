#include "podnet/node/machine/forwarding.h"

#include <fcntl.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>

#include <cerrno>
#include <filesystem>
#include <string_view>
#include <utility>

#include "base/file.h"
#include "base/text.h"
#include "net/netlink.h"
#include "net/subprocess.h"
#include "podnet/node/machine/interfaces.h"
#include "podnet/node/tun_device.h"

namespace postern::podnet {
namespace {

constexpr std::string_view kTable = "postern_pods";
constexpr uint8_t kInetFamily = 1;  // NFPROTO_INET, whose header clashes with libc's.

// {0} is the table, and {1} the device.
constexpr std::string_view kTableHead =
    "add table inet {0}\ndelete table inet {0}\nadd table inet {0}\n"
    "add chain inet {0} prerouting {{ type filter hook prerouting priority -300; }}\n"
    "add chain inet {0} input {{ type filter hook input priority 0; }}\n"
    "add chain inet {0} forward {{ type filter hook forward priority 0; }}\n"
    "add chain inet {0} postrouting {{ type nat hook postrouting priority 100; }}\n"
    // The machine has addresses in its pod range, but its own services are not for other sites.
    "add rule inet {0} input iifname != {1} accept\n"
    "add rule inet {0} input ct state established,related accept\n"
    "add rule inet {0} input meta l4proto {{ icmp, ipv6-icmp }} accept\n"
    "add rule inet {0} input meta l4proto tcp reject with tcp reset\n"
    "add rule inet {0} input drop\n";

// In these, {0} is a family, {1} the cluster's ranges in it, and {2} the table. Neither a pod nor a
// machine on the LAN may speak as a pod.
constexpr std::string_view kRuleOfSources =
    "add rule inet {2} prerouting {0} saddr {1} fib saddr . iif oif missing drop\n";
constexpr std::string_view kRulesOfForwarding =
    // Forwarding must not open the pods to the LAN, except through a Service or a host port.
    "add rule inet {2} forward {0} saddr != {1} {0} daddr {1} ct status dnat accept\n"
    "add rule inet {2} forward {0} saddr != {1} {0} daddr {1} ct state != {{ established, related "
    "}} drop\n"
    // The uplink may take smaller packets than the pods make, and lose the ICMP that says so.
    "add rule inet {2} forward {0} saddr {1} tcp flags syn tcp option maxseg size set rt mtu\n"
    "add rule inet {2} postrouting {0} saddr {1} {0} daddr != {1} masquerade\n";

Result<> runNft(std::string script) {
  const auto ran = BlockingProgram{.arguments = {"nft", std::move(script)}, .timeLimit = 20s}.run();
  if (ran) return {};
  if (ran.error().fault == Fault::NotFound)
    return fail(Fault::NotFound, "there is no nft on PATH; install nftables");
  return ran.error().within("nft");
}

bool readsAs(const std::string& setting, std::string_view value) {
  return trim(readFile(setting).value_or("")) == value;
}

Result<> setTo(const std::string& setting, std::string_view value) {
  const Descriptor file(::open(setting.c_str(), O_WRONLY | O_CLOEXEC));
  if (!file) return fail(Fault::Forbidden, "setting {}: {}", setting, describeErrno(errno));
  return writeAll(file.get(), value);
}

// A machine that forwards ignores routers' advertisements, and so would lose its default route.
Result<> keepHearingRouters() {
  std::error_code problem;
  for (const auto& link : std::filesystem::directory_iterator("/proc/sys/net/ipv6/conf", problem)) {
    const std::string setting = link.path() / "accept_ra";
    // Not the default, or a new pod could advertise routes.
    const std::string name = link.path().filename();
    if (name != "default" && !isOfPods(name) && readsAs(setting, "1")) TRY(setTo(setting, "2"));
  }
  return {};
}

}  // namespace

Result<> turnForwardingOn(const std::vector<Cidr>& ranges) {
  for (const Cidr& range : ranges) {
    const bool isV4 = range.network().isV4();
    const std::string setting =
        isV4 ? "/proc/sys/net/ipv4/ip_forward" : "/proc/sys/net/ipv6/conf/all/forwarding";
    if (!isV4) TRY(keepHearingRouters());
    if (!readsAs(setting, "1")) TRY(setTo(setting, "1"));
  }
  return {};
}

Result<> installRules(const std::vector<Cidr>& clusterRanges, bool forwards) {
  std::string script = fmt::format(kTableHead, kTable, TunDevice::kName);
  for (const bool isV4 : {true, false}) {
    std::vector<Cidr> ranges = clusterRanges;
    std::erase_if(ranges, [&](const Cidr& range) { return range.network().isV4() != isV4; });
    if (ranges.empty()) continue;
    const std::string set = fmt::format("{{ {} }}", joinWith(textsOf(ranges), ", "));
    const char* family = isV4 ? "ip" : "ip6";
    script += fmt::format(kRuleOfSources, family, set, kTable);
    if (forwards) script += fmt::format(kRulesOfForwarding, family, set, kTable);
  }
  return runNft(std::move(script));
}

// Not by `nft list`, which first loads all of kube-proxy's rules.
bool hasRules() {
  const nfgenmsg head{.nfgen_family = kInetFamily};
  const std::string name = std::string(kTable) + '\0';
  auto answer =
      netlink::Answer::to(NETLINK_NETFILTER, (NFNL_SUBSYS_NFTABLES << 8) | NFT_MSG_GETTABLE, 0,
                          netlink::bytesOf(head), {{NFTA_TABLE_NAME, name}});
  return answer && answer->readBatch([](std::string_view) {});
}

Result<> removeRules() {
  return hasRules() ? runNft(fmt::format("delete table inet {}", kTable)) : Result<>();
}

}  // namespace postern::podnet
