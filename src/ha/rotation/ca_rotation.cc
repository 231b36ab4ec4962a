#include "ha/rotation/ca_rotation.h"

#include "base/log.h"
#include "ha/rotation/ca_transition.h"
#include "nodes/join/server/rules.h"

namespace postern::rotation {
namespace {

// Kubernetes' clients may take five minutes to use a new certificate.
constexpr auto kShortestCaTransition = 10min;
constexpr Duration kBetweenLooks = 15s;

// Empty if that CA is not changing.
std::string keyIdOfNew(const State::CaTransition& caTransition, const std::string& name) {
  if (!caTransition.bundles.contains(name)) return "";
  const auto bundle = pki::parseChain(caTransition.bundles.at(name));
  return bundle ? bundle->front().keyId() : "";
}

bool lacks(const store::NodeRecord& record, std::string_view purpose, const std::string& issuer) {
  return !issuer.empty() && std::ranges::none_of(record.keys, [&](const auto& key) {
    return key.purpose == purpose && key.issuer == issuer;
  });
}

}  // namespace

json::Array CaRotation::stragglers(const Secrets& secrets) const {
  json::Array all;
  if (!secrets.state.caTransition) return all;
  const auto add = [&](std::string_view kind, const std::string& name, std::string_view reason) {
    all.push_back(json::Object{{"kind", kind}, {"name", name}, {"reason", reason}});
  };
  for (const auto& [address, link] : replicator_.mesh().links()) {
    if (!link.isUp()) {
      add("server", address.text(), "it is unreachable: " + link.trouble());
    } else if (link.serverState().value().generation < secrets.state.generation) {
      add("server", address.text(), "it has not taken the new CAs");
    }
  }

  const std::string serverCa = keyIdOfNew(*secrets.state.caTransition, "ServerCA");
  const std::string clientCa = keyIdOfNew(*secrets.state.caTransition, "ClientCA");
  for (const std::string& node : table_.nodeNames()) {
    const store::SharedRecord record = records_.find(node);
    if (!record) {
      if (table_.hasNode(node) && !clientCa.empty())
        add("node", node, "Postern does not issue its certificates, and cannot tell");
    } else if (record->deferredOver && !clientCa.empty()) {
      add("node", node, "its record waits in a Lease, which the old CA vouches for");
    } else if (record->state != store::NodeState::Admitted) {
      continue;
    } else if (record->followsKubelet) {
      if (lacks(*record, join::kKubeletClient, clientCa))
        add("node", node, "its kubelet must renew its own certificate");
    } else if (lacks(*record, join::kKubeletClient, clientCa) ||
               lacks(*record, join::kKubeletServing, serverCa)) {
      add("node", node,
          "its agent has not asked for new certificates: it is off, or must be restarted");
    }
  }
  return all;
}

json::Object CaRotation::status() const {
  const State& state = replicator_.current().state;
  json::Object status{{"state", state.caTransition ? "rotating" : "idle"},
                      {"waitingFor", stragglers(replicator_.current())},
                      {"restart", json::arrayOf(state.restarts)}};
  if (state.caTransition)
    status["endsAfter"] = formatTime(state.caTransition->began + kShortestCaTransition);
  return status;
}

Task<Result<>> CaRotation::finish(bool force) {
  return replicator_.change([this, force](Secrets& secrets) -> Task<Result<>> {
    const json::Array waiting = force ? json::Array() : stragglers(secrets);
    if (!waiting.empty()) {
      const json::Value& first = waiting.front();
      co_return fail(
          Fault::Conflict, "{} {} has not moved{}: {}. --force drops the old CAs all the same",
          json::text(first, "/kind"), json::text(first, "/name"),
          waiting.size() > 1 ? fmt::format(", nor have {} more", waiting.size() - 1) : "",
          json::text(first, "/reason"));
    }
    if (secrets.state.caTransition) log::info("dropping the old CAs");
    finishCaTransition(secrets);
    co_return {};
  });
}

Task<> CaRotation::finishInTime() {
  // A fast clock may have dated its beginning in the future, so the wait is measured here too.
  std::optional<WallTime> began;
  Clock::time_point firstSeen;
  for (;; co_await sleepFor(Backoff(kBetweenLooks, kBetweenLooks).next())) {
    const Secrets& secrets = replicator_.current();
    const auto& caTransition = secrets.state.caTransition;
    if (!caTransition) continue;
    if (std::exchange(began, caTransition->began) != caTransition->began) firstSeen = Clock::now();
    const bool hasWaited = wallNow() >= caTransition->began + kShortestCaTransition ||
                           Clock::now() >= firstSeen + kShortestCaTransition;
    if (!hasWaited || !stragglers(secrets).empty()) continue;
    const Result<> finished = co_await finish(/*force=*/false);
    if (!finished) log::warning("ending the rotation of CAs: {}", finished.error().message);
  }
}

}  // namespace postern::rotation
