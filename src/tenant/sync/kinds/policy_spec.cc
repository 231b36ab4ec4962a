#include "tenant/sync/kinds/policy_spec.h"

#include <algorithm>
#include <set>

#include "base/json_edit.h"
#include "tenant/sync/selectors.h"

namespace postern::tenant::sync {
namespace {

// Of one policy, and of its copy. etcd takes 1.5 MiB.
constexpr size_t kMostPeers = 10'000;
constexpr size_t kMostBytesOfPeers = size_t{1} << 20;

// What the tenant's DNS server and API server would be in a cluster of its own.
const kube::Labels& labelsOfDns() {
  static const kube::Labels kLabels{{"k8s-app", "kube-dns"}};
  return kLabels;
}
constexpr std::string_view kDnsNamespace = "kube-system";

kube::Labels labelsOfNamespace(std::string_view name) {
  return {{"kubernetes.io/metadata.name", std::string(name)}};
}

std::optional<AddressBlock> blockIn(const json::Value& peer) {
  const auto range = Cidr::parse(json::text(peer, "/ipBlock/cidr"));
  const auto except = parseCidrs(json::texts(peer, "/ipBlock/except"));
  if (!range || !except) return std::nullopt;
  return AddressBlock{*range, *except};
}

bool allowsPort(const json::Value& rule, std::string_view protocol, int64_t number,
                std::string_view name) {
  const json::Array& ports = json::items(rule, "/ports");
  return ports.empty() || std::ranges::any_of(ports, [&](const json::Value& one) {
           const int64_t first = json::number(one, "/port");
           const int64_t last = std::max(first, json::number(one, "/endPort"));
           return json::text(one, "/protocol") == protocol &&
                  (json::at(one, "/port").is_null() || json::text(one, "/port") == name ||
                   (first <= number && number <= last));
         });
}

struct PolicySize {
  [[nodiscard]] bool isTooLarge() const { return peers > kMostPeers || bytes > kMostBytesOfPeers; }

  size_t peers = 0;
  size_t bytes = 0;
};

// One rule of the tenant's, as one or more of the host's.
class RuleTranslator {
 public:
  RuleTranslator(const PolicyInputs& inputs, std::string inNamespace, bool isIngress,
                 PolicySize& size)
      : inputs_(inputs), own_(std::move(inNamespace)), isIngress_(isIngress), size_(size) {}

  void translate(const json::Value& rule, json::Array& rules) {
    const std::string_view direction = isIngress_ ? "/from" : "/to";
    if (json::items(rule, direction).empty()) {
      addPods(json::Object{{"namespaceSelector", json::Object()}});
      for (const char* all : {"0.0.0.0/0", "::/0"}) addBlock({Cidr::parse(all).value()});
    }
    for (const json::Value& peer : json::items(rule, direction)) {
      ++size_.peers;
      if (size_.isTooLarge()) return;
      if (json::at(peer, "/ipBlock").is_null()) addPods(peer);
      if (const auto block = blockIn(peer)) addBlock(*block);
    }
    // A rule with no peer would allow all.
    if (!peers_.empty()) {
      json::Value& translated = rules.emplace_back(nullptr);
      json::copy(rule, translated, {"/ports"});
      json::put(translated, direction, std::move(peers_));
    }
    if (isIngress_) return;
    const tenant::Fence& fence = inputs_.fence;
    if (reachesDns_ &&
        (allowsPort(rule, "UDP", 53, "dns") || allowsPort(rule, "TCP", 53, "dns-tcp")))
      rules.push_back(fence.toDns);
    if (reachesApi_ &&
        (allowsPort(rule, "TCP", 443, "https") || allowsPort(rule, "TCP", 6443, "https")))
      rules.insert(rules.end(), fence.toApi.begin(), fence.toApi.end());
  }

 private:
  void add(json::Value peer) {
    const auto [text, isNew] = seen_.insert(json::serialize(peer));
    if (!isNew) return;
    size_.bytes += text->size();
    peers_.push_back(std::move(peer));
  }

  void addPods(const json::Value& peer) {
    const json::Value& pods = json::at(peer, "/podSelector");
    const json::Value& spaces = json::at(peer, "/namespaceSelector");
    const auto selected =
        spaces.is_null() ? std::vector{own_} : namespacesSelectedBy(spaces, inputs_.namespaces);
    if (!selected || !selected->empty()) {
      json::Value translated = inputs_.fence.ownPods;
      json::put(translated, "/podSelector", podSelectorOnHost(pods, selected, inputs_.names));
      add(std::move(translated));
    }
    reachesDns_ |= (!selected || std::ranges::count(*selected, kDnsNamespace) > 0) &&
                   kube::selects(pods, labelsOfDns());
    if (!isIngress_ || spaces.is_null()) return;
    // Such as an ingress controller's, which the tenant names as the host does.
    for (const std::string& name : inputs_.fence.sourceNamespaces) {
      if (!kube::selects(spaces, labelsOfNamespace(name))) continue;
      json::Value translated = tenant::podsInNamespace(name);
      json::put(translated, "/podSelector", pods);
      add(std::move(translated));
    }
  }

  void addBlock(const AddressBlock& block) {
    const tenant::Fence& fence = inputs_.fence;
    for (const AddressBlock& allowed : isIngress_ ? fence.sources : fence.destinations) {
      if (const auto both = block.within(allowed)) add(both->toPeer());
    }
    reachesApi_ |= inputs_.apiAddress && block.contains(*inputs_.apiAddress);
    reachesDns_ |= inputs_.dnsAddress && block.contains(*inputs_.dnsAddress);
    // Kubernetes leaves open whether a block takes in pods. Here only one of all addresses does.
    if (block.range.bits() > 0 || !block.except.empty()) return;
    addPods(json::Object{{"namespaceSelector", json::Object()}});
    if (!isIngress_) return;
    for (const json::Value& peer : fence.controlPlane) add(peer);
  }

  const PolicyInputs& inputs_;
  std::string own_;
  bool isIngress_;
  PolicySize& size_;
  json::Array peers_;
  std::set<std::string> seen_;
  bool reachesDns_ = false;
  bool reachesApi_ = false;
};

}  // namespace

Result<json::Value> policySpecOnHost(const json::Value& policy, const PolicyInputs& inputs) {
  const std::string own = kube::nameOf(policy).inNamespace;
  const json::Value& spec = json::at(policy, "/spec");
  json::Value translated;
  json::copy(spec, translated, {"/policyTypes"});
  json::put(translated, "/podSelector",
            podSelectorOnHost(json::at(spec, "/podSelector"), std::vector{own}, inputs.names));
  PolicySize size;
  for (const std::string_view direction : {"/ingress", "/egress"}) {
    json::Array rules;
    for (const json::Value& rule : json::items(spec, direction)) {
      RuleTranslator(inputs, own, direction == "/ingress", size).translate(rule, rules);
      if (!size.isTooLarge()) continue;
      return fail(Fault::Forbidden,
                  "it has over {} peers, or they take over 1 MiB on the host; split it",
                  kMostPeers);
    }
    if (!rules.empty()) json::put(translated, direction, std::move(rules));
  }
  return translated;
}

}  // namespace postern::tenant::sync
