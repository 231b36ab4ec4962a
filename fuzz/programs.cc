// What other programs and the kernel say.

#include <linux/if_link.h>

#include "base/text.h"
#include "kube/plugin_reply.h"
#include "net/netlink.h"
#include "nodes/approval/host/cri.h"
#include "nodes/approval/host/readings.h"
#include "nodes/approval/inspector.h"
#include "nodes/approval/probe_verdict.h"
#include "scripted_peer.h"
#include "target.h"

namespace postern::fuzz {
namespace {

bool checkPluginReply(std::string_view input) {
  const auto answer = kube::credentialIn(input, "v1");
  if (!accepted(answer)) {
    require(!answer.error().message.contains("hush"));
    return false;
  }
  require(http::isSafeHeaderValue(answer->token));
  require(answer->certificate || !answer->token.empty());
  require(answer->renewal <= Clock::now() + 10min);
  return true;
}

const Target kPluginReply("plugin-reply", checkPluginReply, {R"({"kind": "ExecCredential",
  "apiVersion": "v1", "status": {"token": "hush", "expirationTimestamp": "2030-01-02T03:04:05Z",
    "clientCertificateData": "", "clientKeyData": ""}})"});

bool checkUnitListing(std::string_view input) {
  const std::string_view state = host::propertyIn(input, "ActiveState");
  require(!state.contains('\n') && input.contains(state));
  return !state.empty();
}

bool checkLinkAttributes(std::string_view input) {
  const std::string_view kind =
      netlink::attributeIn(netlink::attributeIn(input, IFLA_LINKINFO), IFLA_INFO_KIND);
  require(input.contains(kind));
  return !kind.empty();
}

// A port that is missed is one that the firewall may close.
bool checkSshdFile(std::string_view input) {
  const auto file = host::SshdFile::parse(std::string(input));
  for (const std::string& pattern : file.includes) require(pattern.starts_with('/'));
  std::set<uint16_t> more = file.ports;
  more.insert(2222);
  require(host::SshdFile::parse(fmt::format("{}\nPort 2222", input)).ports == more);
  return !file.ports.empty();
}

bool checkSocketRow(std::string_view input) {
  const auto socket = host::TcpSocket::parse(input);
  if (socket && socket->remote) require(Ip::parse(socket->remote->text()) == socket->remote);
  return socket && socket->remote;
}

const Target kHostReadings(
    "host-readings", eachOf<checkUnitListing, checkLinkAttributes, checkSshdFile, checkSocketRow>,
    {"LoadState=loaded\nActiveState=active\n", "\6\0\3\0a\0\0\0\20\0\22\0\11\0\1\0veth\0\0\0\0"s,
     "Port=22 # a\n\tListenAddress \"[::1]:2\"\nInclude b/*.conf /c\n",
     " 0: 0100007F:0016 010200C0:D431 01 00000000:00000000 00:00000000 00000000 0 0 123 1"});

bool checkCriReply(std::string_view input) {
  require(host::cri::firstFieldOf(host::cri::requestFor(input)).value().value().ends_with(input));
  if (const auto pods = host::cri::podIdsIn(input); accepted(pods)) {
    for (const std::string& pod : *pods) require(input.contains(pod));
  }
  if (const auto info = host::cri::infoIn(input, "a"); accepted(info))
    require(input.contains(*info));
  accepted(host::cri::namesSystemdDriver(input));
  const auto field = host::cri::firstFieldOf(input);
  if (accepted(field) && *field) require(input.contains(**field));
  return field.has_value();
}

const Target kCriReply("cri-reply", checkCriReply, {"\0\0\0\0\6\x10\1\x0a\2hi"s, "\0\0\0\0\0"s});

bool checkProbeLog(std::string_view input) {
  const auto findings = approval::Findings::parse(input);
  if (!accepted(findings)) return false;
  require(findings->gateOpenFor >= 0s);
  accepted(findings->outcomeOf({"192.0.2.1", 1}));
  return true;
}

const Target kProbeLog("probe-log", checkProbeLog,
                       {R"({"kind": "gate", "closed": true, "openMilliseconds": 5}
{"kind": "closed", "target": "192.0.2.1:1", "connected": false, "error": "refused"}
{"kind": "done"})"});

// What `node approve` makes of a host's answers to two checks.
approval::Report answersIn(const std::vector<std::string_view>& pieces) {
  static const approval::Profile kDefaults;
  kube::Api none(nullptr);
  approval::Report report;
  const auto open = [&](const std::string& /*node*/) -> Task<Result<std::unique_ptr<Stream>>> {
    co_return std::make_unique<ScriptedPeer>(pieces);
  };
  approval::Run run{none, kDefaults, report, "run", false, open};
  runFor(pieces.size(), approval::inspect(run, "a", {{"identity"}, {"other"}}, report));
  return report;
}

bool checkHostAnswers(std::string_view input) {
  const approval::Report report = answersIn({input});
  require(report.toJson() == answersIn(piecesOf(input)).toJson());
  const auto& checks = report.checks();
  require(checks.size() == 2 && hasNoControls(checks[0].detail + checks[1].detail));
  const bool passed = checks[1].status == approval::Status::Passed;
  require(!passed || checks[0].status == approval::Status::Passed);
  return passed;
}

const Target kHostAnswers("host-answers", checkHostAnswers, {R"({"status": "passed", "detail": "a"}
{"status": "passed", "detail": "\u001b\u00e9"}
{"status": "skipped"}
)"});

}  // namespace
}  // namespace postern::fuzz
