#include "routing/konnectivity_agents.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/text.h"

namespace postern::routing {
namespace {

constexpr size_t kLongestId = 253;
constexpr size_t kMostIdentifiers = 64;
// They are kept as they were sent, and other servers are told of them.
constexpr size_t kLongestIdentifiers = size_t{64} * 1024;

Result<> readIdentifier(std::string_view text, KonnectivityAgent& agent) {
  const auto parts = cut(text, "=");
  const auto value = parts ? percentDecode(parts->second) : std::nullopt;
  const std::string_view kind = value && value->size() <= kLongestId ? parts->first : "";
  if (kind == "host" || kind == "ipv4" || kind == "ipv6") {
    const auto address = Ip::parse(*value);
    agent.hosts.push_back(address ? address->text() : lowerCase(*value));
  } else if (kind == "default-route") {
    agent.isDefaultRoute = equalsIgnoringCase(*value, "true") || value == "1";
  } else if (kind != "cidr" && kind != "uid") {
    return fail(Fault::Invalid,
                "the identifier \"{}\" is not host=, ipv4=, ipv6=, cidr= or default-route=",
                printable(text, 80));
  }
  return {};
}

auto holding(const tunnel::Tunnel& tunnel) {
  return [&tunnel](const KonnectivityAgent& agent) { return agent.tunnel.get() == &tunnel; };
}

}  // namespace

Result<KonnectivityAgent> KonnectivityAgent::from(const http::Headers& headers) {
  KonnectivityAgent agent{.id = std::string(headers.get("agentid")),
                          .identifiers = std::string(headers.get("agentidentifiers"))};
  if (headers.all("agentid").size() != 1 || agent.id.empty() || agent.id.size() > kLongestId ||
      printable(agent.id) != agent.id) {
    return fail(Fault::Invalid, "an agent sends one agentid, of up to {} printable characters",
                kLongestId);
  }
  if (agent.identifiers.size() > kLongestIdentifiers) {
    return fail(Fault::Invalid, "an agent's identifiers take at most {} bytes",
                kLongestIdentifiers);
  }
  const auto identifiers = splitList(agent.identifiers, '&');
  if (identifiers.size() > kMostIdentifiers) {
    return fail(Fault::Invalid, "an agent sends at most {} identifiers", kMostIdentifiers);
  }
  for (const std::string_view identifier : identifiers) TRY(readIdentifier(identifier, agent));
  return agent;
}

Result<> KonnectivityAgents::checkRoomFor(const std::string& id) const {
  const auto found = agents_.find(id);
  if (found == agents_.end() || found->second.size() < kMostConnectionsPerId) return {};
  return fail(Fault::Busy, "the agentid {} has {} connections already", id, kMostConnectionsPerId);
}

void KonnectivityAgents::add(KonnectivityAgent agent) {
  claims_.change({agent.id, agent.tunnel.get()}, {}, agent.hosts);
  std::vector<KonnectivityAgent>& connections = agents_[agent.id];
  connections.push_back(std::move(agent));
  onChange(connections.back().id);
}

void KonnectivityAgents::remove(const std::string& id, const tunnel::Tunnel& tunnel) {
  const auto found = agents_.find(id);
  if (found == agents_.end()) return;
  const auto agent = std::ranges::find_if(found->second, holding(tunnel));
  if (agent == found->second.end()) return;
  claims_.change({id, &tunnel}, agent->hosts, {});
  found->second.erase(agent);
  if (found->second.empty()) agents_.erase(found);
  onChange(id);
}

void KonnectivityAgents::noteDrain(const std::string& id, const tunnel::Tunnel& tunnel) {
  const auto found = agents_.find(id);
  if (found == agents_.end()) return;
  const auto agent = std::ranges::find_if(found->second, holding(tunnel));
  if (agent != found->second.end()) agent->draining = true;
  onChange(id);
}

void KonnectivityAgents::hangUpThoseOn(const std::string& node, const std::string& reason) {
  for (const auto& [id, connections] : agents_) {
    for (const KonnectivityAgent& agent : connections) {
      if (agent.node == node) agent.tunnel->hangUp(reason);
    }
  }
}

const KonnectivityAgent* KonnectivityAgents::pick(std::span<const Strategy> strategies,
                                                  const std::vector<std::string>& hosts,
                                                  Turn turn) const {
  for (const bool draining : {false, true}) {
    for (const Strategy strategy : strategies) {
      const KonnectivityAgent* agent =
          strategy == Strategy::DestHost
              ? claimantOf(hosts, draining)
              : nextInTurn(strategy == Strategy::DefaultRoute, draining, turn);
      if (agent != nullptr) return agent;
    }
  }
  return nullptr;
}

const KonnectivityAgent* KonnectivityAgents::claimantOf(const std::vector<std::string>& hosts,
                                                        bool draining) const {
  for (const std::string& host : hosts) {
    for (const auto& [id, tunnel] : claims_.of(host)) {
      const KonnectivityAgent& agent = *std::ranges::find_if(agents_.at(id), holding(*tunnel));
      if (agent.draining == draining) return &agent;
    }
  }
  return nullptr;
}

const KonnectivityAgent* KonnectivityAgents::nextInTurn(bool defaultRouteOnly, bool draining,
                                                        Turn turn) const {
  auto entry = agents_.upper_bound(*lastPicked_.get());
  for (size_t left = agents_.size(); left > 0; --left, ++entry) {
    if (entry == agents_.end()) entry = agents_.begin();
    for (const KonnectivityAgent& agent : entry->second) {
      if (agent.draining != draining || (defaultRouteOnly && !agent.isDefaultRoute)) continue;
      if (turn == Turn::Take) lastPicked_.set(agent.id);
      return &agent;
    }
  }
  return nullptr;
}

}  // namespace postern::routing
