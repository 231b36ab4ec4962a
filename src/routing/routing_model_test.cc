// The routing table against docs/reference/routing.md, for any history.

#include <rapidcheck.h>

#include "base/testing.h"
#include "routing/routing_table.h"

namespace postern::routing {
namespace {

using store::NodeState;

// Few enough that claims collide. Nodes and pods were created in the order of their names.
const std::vector<std::string> kModelNodes{"a", "b", "c", "home"};
const std::vector<std::string> kModelPods{"n/p", "n/q", "n/r"};
const std::vector<std::string> kModelHostnames{"", "a", "b.lan", "door.test", "hook.test"};
const std::vector<Ip> kForbidden{ip("192.0.2.1"), ip("10.43.0.1"), ip("127.0.0.1"), ip("fe80::1")};
const std::vector<Ip> kContested{ip("192.168.1.5"), ip("198.51.100.7"), ip("10.42.0.5"),
                                 ip("fd42::5")};
const std::vector<uint16_t> kModelPorts{10250, 10010, 9100};

// One number makes all the choices of a step, so that a history shrinks well.
class Dice {
 public:
  explicit Dice(uint64_t number) : rest_(number) {}

  static std::vector<uint64_t> forHistory() {
    return *rc::gen::container<std::vector<uint64_t>>(
        rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>()));
  }

  size_t below(size_t sides) { return std::exchange(rest_, rest_ / sides) % sides; }
  template <typename T>
  T among(const std::vector<T>& all) {
    return all[below(all.size())];
  }
  Ip address() { return among(below(6) == 0 ? kForbidden : kContested); }
  Cidr range() {
    const Ip within = address();
    return {within, among(within.isV4() ? std::vector{15, 16, 32} : std::vector{47, 48, 128})};
  }
  kube::Node node(const std::string& name) {
    return {.hostname = among(kModelHostnames),
            .internalAddresses = {address()},
            .externalAddresses = std::vector(below(2), address()),
            .podRanges = std::vector(below(2), range()),
            .kubeletPort = among<uint16_t>({10250, 9100}),
            .carriesPodTraffic = below(4) != 0,
            .created = name};
  }
  kube::Pod pod(const std::string& key, const std::string& node) {
    if (below(3) != 0) return {.node = node, .created = key, .addresses = {address()}};
    return {.node = node,
            .created = key,
            .hostPorts = std::vector(below(2), among(kModelPorts)),
            .isOnHostNetwork = true,
            .isMirror = below(3) == 0};
  }

 private:
  uint64_t rest_;
};

Policy modelPolicy(Dice dice) {
  return {.mode = dice.among<tunnel::EgressMode>(
              {tunnel::EgressMode::Pod, tunnel::EgressMode::Pod, tunnel::EgressMode::Cluster,
               tunnel::EgressMode::Agent, tunnel::EgressMode::Disabled}),
          .hasKubernetes = true,
          .localNode = "home",
          .serverNames = {"door.test"},
          .serverAddresses = {ip("192.0.2.1")},
          .serviceRanges = {cidr("10.43.0.0/16")},
          .podRanges = std::vector(dice.below(2), cidr("10.42.0.0/16")),
          .directNames = {"hook.test"}};
}

std::string answerOf(const RoutingTable& table, const HostPort& target) {
  const Route route = table.route(target);
  if (route.action == Route::Action::Refuse) return "nowhere";
  return (route.action == Route::Action::Direct ? "direct" : route.node) + ">" + route.address.host;
}

// It has no index: each answer is worked out from the objects, and from who claimed what first.
class RoutingModel {
 public:
  explicit RoutingModel(Policy policy) : policy_(std::move(policy)) {}

  // Adds, changes or removes one object, here and in the table.
  void change(Dice dice, RoutingTable& table) {
    const std::string name = dice.among(kModelNodes);
    const std::string key = dice.among(kModelPods);
    const bool stays = dice.below(5) != 0;
    const std::vector<Cidr> ranges = rangesOf(name);
    Machine& machine = machines_[name];
    if (const size_t kind = dice.below(12); kind < 3) {
      const NodeState state = dice.below(3) != 0   ? NodeState::Admitted
                              : dice.below(2) != 0 ? NodeState::Revoked
                                                   : NodeState::Open;
      const std::vector addresses{dice.address(), dice.address()};
      machine.record =
          stays ? std::make_shared<store::NodeRecord>(name, state, "", addresses) : nullptr;
    } else if (kind < 7) {
      machine.node = stays ? std::optional(dice.node(name)) : std::nullopt;
    } else if (kind < 10) {
      pods_[key] = stays ? std::optional(dice.pod(key, name)) : std::nullopt;
    } else if (kind < 11) {
      machine.isOverSsh = !machine.isOverSsh;
    } else {
      serviceRanges_ = std::vector(dice.below(3) / 2, dice.range());
    }
    tell(table);
    if (rangesOf(name) != ranges) machine.isRangeLate = isAnyRangeInUse(name);
    noteClaims();
  }

  // Every object, as a list would give them. Hearing of one again changes nothing.
  void tell(RoutingTable& table) const {
    for (const auto& [key, pod] : pods_) table.setPod(key, pod);
    for (const auto& [name, machine] : machines_) {
      table.setNode(name, machine.node);
      table.setRecord(name, machine.record);
      table.setOverSsh(name, machine.isOverSsh);
    }
    table.setServiceRanges("more", serviceRanges_);
  }

  void forgetAll() {
    for (auto& entry : pods_) entry.second.reset();
    for (auto& entry : machines_) entry.second = {};
    serviceRanges_.clear();
  }

  // With nothing stored.
  void restart() {
    for (auto& entry : machines_) entry.second.isRangeLate = false;
    std::ranges::sort(hostnames_, {}, &HostnameClaim::second);
    std::ranges::sort(claims_, {},
                      [](const Claim& claim) { return std::tie(claim.pod, claim.node); });
  }

  [[nodiscard]] std::string answer(const HostPort& target) const {
    return target.ip() ? toAddress(*target.ip(), target.port) : toName(target.host);
  }

 private:
  struct Machine {
    [[nodiscard]] bool is(NodeState state) const { return record && record->state == state; }
    [[nodiscard]] bool hasAgent() const { return is(NodeState::Admitted); }
    [[nodiscard]] bool hasTunnel() const { return hasAgent() || isOverSsh; }
    [[nodiscard]] bool counts() const { return node && !is(NodeState::Revoked); }

    store::SharedRecord record;
    std::optional<kube::Node> node;
    bool isOverSsh = false;
    bool isRangeLate = false;
  };
  struct Claim {
    Ip address;
    std::string node;
    std::string pod;
    bool operator==(const Claim&) const = default;
  };
  using HostnameClaim = std::pair<std::string, std::string>;  // And the node.

  template <typename T>
  static void keepInOrderOfArrival(std::vector<T>& queue, const std::vector<T>& present) {
    std::erase_if(queue, [&](const T& one) { return std::ranges::count(present, one) == 0; });
    for (const T& one : present) {
      if (std::ranges::count(queue, one) == 0) queue.push_back(one);
    }
  }

  void noteClaims() {
    std::vector<Claim> claims;
    std::vector<HostnameClaim> hostnames;
    for (const auto& [name, machine] : machines_) {
      if (!machine.counts()) continue;
      hostnames.emplace_back(machine.node->hostname, name);
      for (const Ip& address : machine.node->addresses()) claims.push_back({address, name, ""});
    }
    for (const auto& [key, pod] : pods_) {
      for (const Ip& address : pod.value_or(kube::Pod()).addresses)
        if (!isOutsideClusterCidr(address)) claims.push_back({address, pod->node, key});
    }
    keepInOrderOfArrival(claims_, claims);
    keepInOrderOfArrival(hostnames_, hostnames);
  }

  [[nodiscard]] std::vector<Cidr> rangesOf(const std::string& name) const {
    const Machine machine = machineOf(name);
    std::vector<Cidr> ranges = machine.counts() ? machine.node->podRanges : std::vector<Cidr>();
    std::erase_if(ranges, [](const Cidr& one) { return one.bits() == 15 || one.bits() == 47; });
    return ranges;
  }

  [[nodiscard]] bool hasNoRange(const std::string& name) const {
    return machineOf(name).node.value_or(kube::Node()).podRanges.empty();
  }

  [[nodiscard]] bool isAnyRangeInUse(const std::string& name) const {
    const std::vector<Cidr> own = rangesOf(name);
    for (const auto& [other, machine] : machines_) {
      if (other == name || machine.isRangeLate) continue;
      for (const Cidr& range : rangesOf(other)) {
        const auto overlaps = [&](const Cidr& one) {
          return one.contains(range.network()) || range.contains(one.network());
        };
        if (std::ranges::any_of(own, overlaps)) return true;
      }
    }
    return std::ranges::any_of(claims_, [&](const Claim& one) {
      return !one.pod.empty() && one.node != name && hasNoRange(one.node) &&
             anyContains(own, one.address);
    });
  }

  [[nodiscard]] Machine machineOf(const std::string& name) const {
    return machines_.contains(name) ? machines_.at(name) : Machine();
  }

  [[nodiscard]] bool isOutsideClusterCidr(const Ip& address) const {
    return !policy_.podRanges.empty() && !anyContains(policy_.podRanges, address);
  }

  static std::string directly(const Ip& address) {
    return address.isMachineLocal() ? "nowhere" : "direct>" + address.text();
  }

  [[nodiscard]] std::string toNode(const std::string& name) const {
    const Machine machine = machineOf(name);
    if (machine.is(NodeState::Revoked)) return "nowhere";
    if (machine.hasTunnel() && name != policy_.localNode) return name + ">localhost";
    return machine.node ? directly(machine.node->addresses().front()) : "nowhere";
  }

  [[nodiscard]] std::string toName(const std::string& name) const {
    const Machine named = machineOf(name);
    if (named.record || named.node || named.isOverSsh) return toNode(name);
    const bool isReserved = name == "door.test" || name == "hook.test";
    for (const auto& [hostname, node] : hostnames_) {
      if (hostname == name && !(isReserved && machineOf(node).hasTunnel())) return toNode(node);
    }
    return name == "hook.test" ? "direct>" + name : "nowhere";
  }

  // Empty if no range holds it.
  [[nodiscard]] std::string ownerOfRangeWith(const Ip& address) const {
    if (isOutsideClusterCidr(address)) return "";
    for (const bool isLate : {false, true}) {
      for (const auto& [name, machine] : machines_) {
        if (machine.isRangeLate == isLate && anyContains(rangesOf(name), address)) return name;
      }
    }
    return "";
  }

  [[nodiscard]] bool isBelieved(const Claim& claim) const {
    const Machine machine = machineOf(claim.node);
    if (!claim.pod.empty()) return true;
    if (machine.hasAgent()) return std::ranges::count(machine.record->addresses, claim.address) > 0;
    return !anyContains(policy_.podRanges, claim.address);
  }

  [[nodiscard]] std::string nodeOfPodAt(const Ip& address, std::vector<Claim> line) const {
    std::string owner = ownerOfRangeWith(address);
    if (line.empty()) return owner;
    std::string first = line.front().node;
    std::erase_if(line, [&](const Claim& one) {
      return one.pod.empty() || machineOf(one.node).is(NodeState::Revoked);
    });
    if (line.empty()) return first;
    const bool yields = machineOf(owner).isRangeLate && hasNoRange(line.front().node);
    return !yields && std::ranges::count(line, owner, &Claim::node) > 0 ? owner : line.front().node;
  }

  template <typename Test>
  [[nodiscard]] bool hasHostNetworkPod(const std::string& node, Test test) const {
    return std::ranges::any_of(pods_, [&](const auto& entry) {
      const auto& pod = entry.second;
      return pod && pod->node == node && pod->isOnHostNetwork && test(*pod);
    });
  }

  [[nodiscard]] bool isKubeletsPort(const std::string& node, uint16_t port) const {
    return port == machineOf(node).node->kubeletPort || port == 10010;
  }

  [[nodiscard]] std::string toAddress(const Ip& address, uint16_t port) const {
    if (policy_.mode == tunnel::EgressMode::Disabled ||
        std::ranges::count(kForbidden, address) > 0 || anyContains(serviceRanges_, address)) {
      return directly(address);
    }
    std::vector<Claim> line = claims_;
    std::erase_if(line,
                  [&](const Claim& one) { return one.address != address || !isBelieved(one); });
    if (line.empty() || !line.front().pod.empty()) {
      const std::string node = nodeOfPodAt(address, line);
      return policy_.mode >= tunnel::EgressMode::Pod ? asPodTraffic(node, address)
                                                     : directly(address);
    }
    const std::string first = line.front().node;
    const auto declares = [&](const kube::Pod& pod) {
      return std::ranges::count(pod.hostPorts, port) > 0;
    };
    const auto mayBeMeant = [&](const kube::Pod& pod) {
      return !pod.isMirror && (declares(pod) || !hasHostNetworkPod(first, declares));
    };
    std::erase_if(line, [&](const Claim& one) {
      if (!one.pod.empty()) return true;
      return one.node != first &&
             (isKubeletsPort(first, port) || !hasHostNetworkPod(one.node, mayBeMeant));
    });
    const auto hasTunnel = [&](const Claim& one) { return machineOf(one.node).hasTunnel(); };
    if (std::ranges::none_of(line, hasTunnel)) return directly(address);
    return line.size() > 1 ? "nowhere" : toPortOf(line.front().node, address, port);
  }

  [[nodiscard]] std::string toPortOf(const std::string& node, const Ip& address,
                                     uint16_t port) const {
    if (node == policy_.localNode) return directly(address);
    if (isKubeletsPort(node, port)) return node + ">localhost";
    const bool hasAny = hasHostNetworkPod(node, [](const kube::Pod& /*pod*/) { return true; });
    const tunnel::EgressMode needed =
        hasAny ? tunnel::EgressMode::Pod : tunnel::EgressMode::Cluster;
    return policy_.mode >= needed ? asPodTraffic(node, address) : directly(address);
  }

  [[nodiscard]] std::string asPodTraffic(const std::string& node, const Ip& address) const {
    const Machine machine = machineOf(node);
    if (machine.is(NodeState::Revoked)) return "nowhere";
    const bool hasLabel = machine.node && machine.node->carriesPodTraffic;
    const bool carries = machine.isOverSsh || (machine.hasAgent() && hasLabel);
    return carries && node != policy_.localNode ? node + ">" + address.text() : directly(address);
  }

  Policy policy_;
  std::map<std::string, Machine> machines_;
  std::map<std::string, std::optional<kube::Pod>> pods_;
  std::vector<Cidr> serviceRanges_;
  std::vector<Claim> claims_;
  std::vector<HostnameClaim> hostnames_;
};

void expectSameAnswers(const RoutingTable& table, const RoutingModel& model) {
  std::vector<HostPort> targets;
  for (const char* name : {"a", "b", "c", "home", "b.lan", "door.test", "hook.test"})
    targets.push_back({name, 10250});
  for (const Ip& address : kForbidden) targets.push_back({address.text(), 10250});
  for (const Ip& address : kContested) {
    for (const uint16_t port : kModelPorts) targets.push_back({address.text(), port});
  }
  for (const HostPort& target : targets) {
    const std::string question = target.text() + " goes ";
    RC_ASSERT(question + answerOf(table, target) == question + model.answer(target));
  }
}

TEST(RoutingHistory, EachAnswerIsTheManualsAndNothingIsLeftBehind) {
  EXPECT_TRUE(rc::check([](uint16_t settings) {
    RoutingTable table(modelPolicy(Dice(settings)));
    RoutingModel model(table.policy());
    for (const uint64_t step : Dice::forHistory()) {
      model.change(Dice(step), table);
      expectSameAnswers(table, model);
    }
    model.forgetAll();
    model.tell(table);
    RC_ASSERT(table.size() == size_t{0});
  }));
}

TEST(RoutingHistory, AServerThatStartsLaterGivesTheSameAnswers) {
  EXPECT_TRUE(rc::check([](uint16_t settings) {
    RoutingTable old(modelPolicy(Dice(settings)));
    RoutingModel model(old.policy());
    for (const uint64_t step : Dice::forHistory()) model.change(Dice(step), old);
    RoutingTable fresh(old.policy());
    model.tell(fresh);
    fresh.settle(ClaimOrder::decode(old.claimOrder().encode()).value());
    expectSameAnswers(fresh, model);
    RC_ASSERT(fresh.claimOrder().encode() == old.claimOrder().encode());
  }));
}

TEST(RoutingHistory, WithNoStoredOrderOnlyTheFinalStateMatters) {
  EXPECT_TRUE(rc::check([](uint16_t settings) {
    RoutingTable old(modelPolicy(Dice(settings)));
    RoutingModel model(old.policy());
    for (const uint64_t step : Dice::forHistory()) model.change(Dice(step), old);
    RoutingTable fresh(old.policy());
    model.tell(fresh);
    model.restart();
    for (RoutingTable* table : {&old, &fresh}) {
      table->settle();
      expectSameAnswers(*table, model);
    }
  }));
}

// Node b, the older, writes what it likes on its Node and its pods, and gets each address that is
// not refused.
void misbehave(Dice dice, RoutingTable& table) {
  if (const size_t kind = dice.below(4); kind == 0) {
    const Ip wish = dice.address();
    if (!table.vetAddress("b", wish)) return;
    RC_ASSERT(wish == ip("192.168.1.5"));  // Private addresses may repeat.
    table.setRecord(
        "b", std::make_shared<store::NodeRecord>("b", NodeState::Admitted, "", std::vector{wish}));
  } else if (kind == 1) {
    table.setNode("b", dice.node("b"));
  } else if (kind == 2) {
    const std::string key = dice.among(kModelPods);
    table.setPod(key, dice.pod(key, "b"));
  } else {
    table.settle(table.claimOrder());
  }
}

TEST(RoutingHistory, NodeTakesNothingThatIsAnothersOrTheClusters) {
  EXPECT_TRUE(rc::check([](uint16_t settings, bool isOverSsh) {
    Policy policy = modelPolicy(Dice(settings));
    if (!policy.podRanges.empty()) policy.podRanges.push_back(cidr("fd42::/48"));
    RoutingTable table(policy);
    const std::vector own{ip("192.168.1.5"), ip("198.51.100.7")};
    table.setRecord("a", std::make_shared<store::NodeRecord>("a", NodeState::Admitted, "", own));
    table.setNode("a", kube::Node{.hostname = "b.lan",
                                  .internalAddresses = own,
                                  .podRanges = {cidr("10.42.0.0/24"), cidr("fd42::/64")},
                                  .carriesPodTraffic = true,
                                  .created = "z"});
    table.setPod("n/z", kube::Pod{"a", "n/z", {ip("10.42.0.5"), ip("fd42::5")}});
    table.setOverSsh("b", isOverSsh);
    if (!isOverSsh) table.setRecord("b", std::make_shared<store::NodeRecord>("b"));
    std::vector<std::string> hosts{"a", "b.lan", "door.test", "hook.test"};
    for (const Ip& address : kForbidden) hosts.push_back(address.text());
    for (const Ip& address : kContested) hosts.push_back(address.text());
    const auto answersFor = [&](const std::string& host) {
      return host + " goes " + answerOf(table, {host, 10250});
    };
    std::map<std::string, std::string> before;
    for (const std::string& host : hosts) before[host] = answersFor(host);
    for (const uint64_t step : Dice::forHistory()) {
      misbehave(Dice(step), table);
      for (const std::string& host : hosts) RC_ASSERT(answersFor(host) == before[host]);
    }
  }));
}

}  // namespace
}  // namespace postern::routing
