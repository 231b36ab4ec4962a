#include "cli/doctor/node_status.h"

#include "cli/doctor/node_diagnosis.h"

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

NodeDiagnosis diagnosisOf(const NodeFacts& node) { return {node.name, diagnosisIn(node.facts)}; }

}  // namespace

bool isKnown(const NodeFacts& node) {
  const std::string via = node.fact("/via");
  return node.fact("/state") != "unrecorded" || via == "ssh" || via == "konnectivity" ||
         node.has("/hasNode");
}

Finding judgeRecord(const NodeFacts& node) {
  const std::string state = node.fact("/state");
  const std::string via = node.fact("/via");
  if (state == "waiting") return sound("a machine has asked for the name");
  if (!isKnown(node)) {
    return broken(fmt::format("no node named {} has joined or is waiting", node.name),
                  "See the names in `postern node list`. " + std::string(kCheckOnNode));
  }
  if (state == "open") return broken("its state is open", diagnosisOf(node).next);
  if (state != "unrecorded") {
    const std::string joined = node.fact("/joined");
    return sound(joined.empty() ? "it has one" : "it joined at " + joined);
  }
  if (via == "ssh") return skipped("a node that is reached by SSH needs none");
  if (via == "konnectivity") return skipped("a node behind a Konnectivity agent needs none");
  return skipped("the cluster has its Node, but no agent has joined");
}

Finding judgeApproval(const NodeFacts& node) {
  const std::string state = node.fact("/state");
  if (state == "unrecorded") return skipped("only a node with a record is approved");
  if (state == "revoked") return broken("its state is revoked", diagnosisOf(node).next);
  if (state == "waiting") return broken(describeFirstWaiting(node), diagnosisOf(node).next);
  if (state == "approved") {
    return broken("the name is reserved for the key " + node.fact("/reservedKey"),
                  diagnosisOf(node).next);
  }
  if (!json::items(node.facts, "/waiting").empty()) {
    return doubtful("the name is held, and " + describeFirstWaiting(node),
                    fmt::format("If the node was reinstalled, run `postern node replace {} "
                                "--fingerprint KEY`.",
                                node.name));
  }
  if (state == "quarantined") {
    // Something worse may have taken its place in the diagnosis.
    return doubtful("it is in quarantine", json::text(diagnosisOfRecord(node.facts), "/next"));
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
          diagnosisOf(node).next};
}

Finding judgeTunnel(const NodeFacts& node) {
  const std::string via = node.fact("/via");
  const NodeDiagnosis found = diagnosisOf(node);
  if (node.has("/connected") && (found.cause == "duplicate-agent" || found.cause == "flapping"))
    return doubtful(found.summary, found.next);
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
  const std::string next =
      found.isVague() || found.next.empty() ? std::string(kCheckOnNode) : found.next;
  if (node.has("/detached")) {
    return broken(fmt::format("it is detached; {}; streams kept: {}{}", reason,
                              json::number(node.facts, "/keptStreams"), describeOutages(node)),
                  "Its streams go on if it is back within --resume-timeout. " + next);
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
  return broken(reason + describeOutages(node), next);
}

}  // namespace postern::doctor
