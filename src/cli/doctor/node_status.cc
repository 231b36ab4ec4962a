#include "cli/doctor/node_status.h"

namespace postern::doctor {
namespace {

constexpr std::string_view kCheckOnNode =
    "On the node, see that its agent is running, and run the agent's command with --check.";

std::string describeFirstWaiting(const NodeFacts& node) {
  const size_t count = json::items(node.facts, "/waiting").size();
  return fmt::format("{} from {} since {}, with the key {}",
                     count == 1 ? "a machine waits" : fmt::format("{} machines wait, one", count),
                     node.fact("/waiting/0/from"), node.fact("/waiting/0/since"),
                     node.fact("/waiting/0/sha256"));
}

bool hasKeys(const NodeFacts& node) { return !json::items(node.facts, "/keys").empty(); }

// To end a sentence with. Empty if there is nothing to tell.
std::string describeOutages(const NodeFacts& node) {
  const int64_t resumed = json::number(node.facts, "/resumedStreams");
  const int64_t lost = json::number(node.facts, "/lostStreams");
  return resumed + lost == 0 ? "" : fmt::format("; streams resumed: {}, lost: {}", resumed, lost);
}

}  // namespace

Finding judgeRecord(const NodeFacts& node) {
  const std::string state = node.fact("/state");
  const std::string via = node.fact("/via");
  if (state == "waiting") return sound("a machine has asked for the name");
  if (state == "open") {
    return broken("an administrator has freed the name, and no machine has claimed it since",
                  "Start an agent with a token and an empty data directory on the new machine.");
  }
  if (state != "unrecorded") {
    const std::string joined = node.fact("/joined");
    return sound(joined.empty() ? "it has one" : "it joined at " + joined);
  }
  if (via == "ssh") return skipped("a node that is reached by SSH needs none");
  if (via == "konnectivity") return skipped("a node behind a Konnectivity agent needs none");
  if (node.has("/hasNode")) return skipped("the cluster has its Node, but no agent has joined");
  return broken(fmt::format("no node named {} has joined or is waiting", node.name),
                "See the names in `postern node list`. " + std::string(kCheckOnNode));
}

Finding judgeApproval(const NodeFacts& node) {
  const std::string state = node.fact("/state");
  if (state == "unrecorded") return skipped("only a node with a record is approved");
  if (state == "revoked") {
    return broken("an administrator has revoked the node",
                  fmt::format("To let a machine have the name, run `postern node replace {}`, "
                              "and join it with an empty data directory.",
                              node.name));
  }
  if (state == "waiting") {
    return broken(describeFirstWaiting(node),
                  fmt::format("If that is the key in your machine's log, run `postern node approve "
                              "{} --fingerprint KEY`.",
                              node.name));
  }
  if (state == "approved") {
    return broken(fmt::format("the key {} is approved, but its machine has not come back to join",
                              node.fact("/reservedKey")),
                  std::string(kCheckOnNode));
  }
  if (!json::items(node.facts, "/waiting").empty()) {
    return doubtful("the name is held, and " + describeFirstWaiting(node),
                    fmt::format("If the node was reinstalled, run `postern node replace {} "
                                "--fingerprint KEY`.",
                                node.name));
  }
  if (state == "quarantined") {
    return doubtful("it is in quarantine, so ordinary pods are not scheduled on it",
                    fmt::format("Run `postern node approve {}`.", node.name));
  }
  return sound("it is admitted");
}

Finding judgeCertificate(const NodeFacts& node) {
  if (node.fact("/state") == "unrecorded") return skipped("Postern has issued it none");
  if (!hasKeys(node) && !node.has("/connected")) {
    return broken("it has claimed its name, but has been given no certificate",
                  std::string(kCheckOnNode));
  }
  const std::string ends = node.fact("/certificatesEnd");
  const auto end = parseTime(ends);
  if (!end) return skipped("the cluster signs its kubelet's certificates");
  if (parseTime(node.fact("/time")) <= end) return sound("they are valid until " + ends);
  // With a tunnel, the one that expired may be out of use. The later steps tell.
  return {node.has("/connected") ? Finding::Status::Warning : Finding::Status::Failed,
          fmt::format("a certificate of the node expired at {}; the server's clock says {}", ends,
                      node.fact("/time")),
          "Start its agent: Postern's renews by its password, and a k3s agent when it restarts. "
          "If it is running, run its command with --check."};
}

Finding judgeTunnel(const NodeFacts& node) {
  const std::string via = node.fact("/via");
  if (const std::string twice = node.fact("/tunnelWarning");
      !twice.empty() && node.has("/connected")) {
    return doubtful(
        twice, fmt::format("If a machine was cloned, join the copy under its own name, with an "
                           "empty data directory. If the key was stolen, run `postern node "
                           "revoke {}`.",
                           node.name));
  }
  if (node.has("/connected")) {
    const std::string holder = node.fact("/server");
    const double roundTrip =
        static_cast<double>(json::number(node.facts, "/roundTripMicroseconds")) / 1000;
    return sound(fmt::format("{} holds it: {}, with {}, since {}{}{}",
                             holder.empty() ? "this server" : "server " + holder, via,
                             node.fact("/from"), node.fact("/since"),
                             roundTrip > 0 ? fmt::format(", round trip {:.1f}ms", roundTrip) : "",
                             describeOutages(node)));
  }
  const std::string reason = node.fact("/reason");
  if (node.has("/detached")) {
    return broken(fmt::format("it is detached; {}; streams kept: {}{}", reason,
                              json::number(node.facts, "/keptStreams"), describeOutages(node)),
                  "Its streams go on if it is back within --resume-timeout. Look at its link. " +
                      std::string(kCheckOnNode));
  }
  if (via == "direct") return skipped("it is dialled directly; " + reason);
  if (via == "ssh") {
    return broken(reason,
                  "See that the node's sshd is up, that it takes --ssh-keyfile for --ssh-user, and "
                  "that --ssh-known-hosts has its host key.");
  }
  if (reason.contains("No agent available")) {
    return broken("no Konnectivity agent is connected that could carry it",
                  "Start one, and see that --konnectivity-agent names its user.");
  }
  if (node.fact("/state") == "unrecorded") {
    return skipped("it has no agent, so the route decides");
  }
  return broken(reason + describeOutages(node), std::string(kCheckOnNode));
}

}  // namespace postern::doctor
