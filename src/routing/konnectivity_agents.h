#pragma once

#include <map>

#include "base/published.h"
#include "net/http/headers.h"
#include "routing/claims.h"
#include "routing/policy.h"
#include "routing/tunnel_registry.h"

namespace postern::routing {

// One connection of an agent. All but `user` and `node` is only its word.
struct KonnectivityAgent {
  // From its call's metadata.
  static Result<KonnectivityAgent> from(const http::Headers& headers);
  // For messages.
  [[nodiscard]] std::string describe() const { return "Konnectivity agent " + id; }

  std::string id;
  std::string identifiers;
  std::vector<std::string> hosts;
  bool isDefaultRoute = false;
  std::string user;
  std::string node;  // The one that its token is bound to, if any.
  std::shared_ptr<tunnel::Tunnel> tunnel;
  bool draining = false;
};

// The agents that are connected.
class KonnectivityAgents {
 public:
  static constexpr size_t kMostConnectionsPerId = 4;
  // By id, oldest first. An agent that looks for more servers opens connections only to close
  // them, so the oldest is the one to use.
  using Agents = std::map<std::string, std::vector<KonnectivityAgent>>;

  [[nodiscard]] Result<> checkRoomFor(const std::string& id) const;
  void add(KonnectivityAgent agent);
  void remove(const std::string& id, const tunnel::Tunnel& tunnel);
  void noteDrain(const std::string& id, const tunnel::Tunnel& tunnel);
  void hangUpThoseOn(const std::string& node, const std::string& reason);

  // By the first strategy that finds one, or null. `hosts` are the target's names and addresses.
  // Good until the pool changes.
  [[nodiscard]] const KonnectivityAgent* pick(std::span<const Strategy> strategies,
                                              const std::vector<std::string>& hosts,
                                              Turn turn) const;
  [[nodiscard]] const Agents& all() const { return agents_; }

  // Called once an agent has come, begun to drain or gone. It must not change the directory.
  std::function<void(const std::string& id)> onChange = [](const std::string&) {};

 private:
  [[nodiscard]] const KonnectivityAgent* claimantOf(const std::vector<std::string>& hosts,
                                                    bool draining) const;
  [[nodiscard]] const KonnectivityAgent* nextInTurn(bool defaultRouteOnly, bool draining,
                                                    Turn turn) const;

  Agents agents_;
  Claims<std::string, std::pair<std::string, const tunnel::Tunnel*>> claims_;
  mutable Published<std::string> lastPicked_;  // Readers on several loops take turns.
};

}  // namespace postern::routing
