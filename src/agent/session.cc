#include "agent/session.h"

#include <functional>
#include <set>

#include "base/encoding.h"
#include "base/log.h"
#include "base/service_manager.h"
#include "nodes/join/client/join_client.h"
#include "nodes/join/protocol.h"

namespace postern::agent {
namespace {

constexpr Duration kTimeToDial = 10s;
// The server may hear of a new pod a moment before its own node does.
constexpr Duration kTimeToHearOfPod = 2s;
constexpr Duration kRecordCheckInterval = 10s;
constexpr Duration kPauseAfterRefusal = 10min;

// Half of the least time that a rotation takes.
constexpr Duration kAuthoritiesCheckInterval = 5min;

}  // namespace

Session::Session(SharedState& shared)
    : shared_(shared),
      config_(shared.config),
      membership_(*shared.membership),
      client_(std::in_place, shared.network, endpoint()),
      api_(std::bind_front(&Session::send, this)),
      rules_{.allowed = config_.allowed},
      tunnels_(
          shared.uplink,
          {std::bind_front(&Session::onConnected, this), std::bind_front(&Session::onHello, this),
           std::bind_front(&Session::dial, this), std::bind_front(&Session::onSuspected, this),
           std::bind_front(&podnet::PodNetwork::serveServer, &shared.podNetwork),
           std::bind_front(&Session::carryChannel, this)}) {}

Session::~Session() {
  if (shared_.localApi) shared_.localApi->upstream().bypassChannels(false);
}

Task<> Session::carryChannel(Stream& stream, bool isPrivate) {
  return isPrivate ? shared_.apiLink.servePrivate(stream) : shared_.apiLink.serveCompressed(stream);
}

Task<Result<http::Response>> Session::send(http::Request request) {
  api_cache::Link& link = shared_.apiLink;
  const auto hasChannels = [this] { return hello_ && hello_->hasChannels; };
  while (hasChannels() && !link.isUp()) co_await link.changed().wait();
  co_return co_await (hasChannels() ? link.send({}, std::move(request))
                                    : client_->send(std::move(request)));
}

http::Endpoint Session::endpoint() const {
  return membership_.endpointAt(shared_.servers.current());
}

void Session::onConnected(std::optional<Ip> linkAddress, bool followsOutage) {
  if (followsOutage && hello_) {
    // The watches would take 15 s to find their connection dead.
    following_.cancelAll();
    client_.emplace(shared_.network, endpoint());
    runWatches();
  } else {
    client_->replaceEndpoint(endpoint());
  }
  hasConnected_ = true;
  if (!linkAddress_ || followsOutage) linkAddress_ = linkAddress;
  if (config_.speaksRemotedialer) {
    background_.spawnEssential("fetches the server's settings", fetchHello());
  } else {
    logConnection();
  }
}

void Session::onSuspected(std::string_view why) {
  const Server& server = shared_.servers.current();
  log::warning("the tunnel to {} may be dead: {}; opening another (open streams: {})",
               server.url.text(), why, shared_.uplink.streams.openCount());
  shared_.apiLink.giveUp();
  // Such a link would stall each new tunnel in turn.
  shared_.blackHoles.check(server);
}

void Session::logConnection() const {
  log::info("tunnel connected to {} as node {}", shared_.servers.current().url.text(),
            membership_.nodeName());
  notifyReady("tunnel connected to " + shared_.servers.current().url.text());
}

// remotedialer has none. Until it is known, only the kubelet and --allow are dialled.
Task<> Session::fetchHello() {
  for (Backoff backoff(1s, 1min);; co_await sleepFor(backoff.next())) {
    const auto told = co_await api_.get("/v1-" + config_.program + "/config");
    if (!told) {
      log::warning("fetching the server's configuration: {}", told.error().message);
      continue;
    }
    const auto mode = tunnel::parseEgressMode(json::text(*told, "/EgressSelectorMode"));
    logConnection();
    onHello({mode.value_or(tunnel::EgressMode::Agent), !json::flag(*told, "/DisableAPIServer"),
             tunnel::egressLabel(config_.program), join::rangesUnder(*told, "ClusterIPRange")});
    break;
  }
  for (;; co_await sleepFor(kAuthoritiesCheckInterval)) {
    toldAuthorities_ = "unknown";
    changed_.notify();
  }
}

void Session::onHello(tunnel::native::Hello hello) {
  if (hello.isDraining) {
    log::info("the server at {} is draining; looking for another",
              shared_.servers.current().url.text());
  }
  if (shared_.servers.learn(hello.servers)) background_.spawn(saveServers());
  shared_.podNetwork.noteServer(hello.hasPodNetwork);
  if (shared_.localApi) shared_.localApi->upstream().bypassChannels(!hello.hasChannels);
  toldAuthorities_ = hello.authorities;
  changed_.notify();
  const bool isFirst = !hello_;
  const auto terms = [](const tunnel::native::Hello& one) {
    return std::tie(one.mode, one.podRanges, one.egressLabel, one.hasKubernetes, one.hasChannels);
  };
  if (hello_ && terms(*hello_) == terms(hello)) return;
  hello_ = std::move(hello);
  followCluster(*hello_);
  if (!isFirst) return;
  background_.spawnEssential("keeps the node's certificates", keepRecord());
  if (!shared_.hasSentLabelsAndTaints) background_.spawn(sendLabelsAndTaints());
}

// Anew when a server with other settings takes over.
void Session::followCluster(const tunnel::native::Hello& hello) {
  following_.cancelAll();
  rules_.mode = hello.mode;
  rules_.clusterRanges = hello.podRanges;
  rules_.pods.clear();
  nodeExists_ = false;
  nodeListed_ = !hello.hasKubernetes;
  nodeWatch_.reset();
  podWatch_.reset();
  if (!hello.hasKubernetes) return;
  const auto byNode = [this](const std::string& field) {
    return "fieldSelector=" + percentEncode(field + "=" + membership_.nodeName());
  };
  nodeWatch_.emplace(api_, "/api/v1/nodes", byNode("metadata.name"),
                     std::bind_front(&Session::onNode, this));
  nodeWatch_->renewSeldom();
  if (rules_.mode >= tunnel::EgressMode::Pod) {
    podWatch_.emplace(api_, "/api/v1/pods", byNode("spec.nodeName"),
                      std::bind_front(&Session::onPod, this));
    podWatch_->renewSeldom();
  }
  runWatches();
}

// One that has run before goes on from its last version, so the rules stay.
void Session::runWatches() {
  if (!nodeWatch_) return;
  following_.spawnEssential("watches the Node", nodeWatch_->run());
  following_.spawn(awaitNodeList());
  following_.spawnEssential("keeps the node's labels", keepLabels());
  if (podWatch_) following_.spawnEssential("watches the node's pods", podWatch_->run());
}

Task<tunnel::DialResult> Session::dial(HostPort target) {
  const bool inspects = target.host == tunnel::kLoopback && target.port == tunnel::kInspectionPort;
  if (inspects && !config_.speaksRemotedialer) {
    CO_TRY_ASSIGN(auto checks, shared_.inspections.start(config_));
    co_return shared_.drainer.watch(std::move(checks));
  }
  auto addresses = rules_.permit(target);
  if (!addresses && rules_.dependsOnCluster(target)) {
    auto later = co_await withTimeout(kTimeToHearOfPod, "waiting", untilPermitted(target));
    if (later) addresses = std::move(later);
  }
  if (!addresses) {
    log::warning("refused to dial {}: no rule allows it", target.text());
    co_return fail(addresses.error());
  }
  auto socket = co_await withTimeout(kTimeToDial, "it", Network::dial(*addresses, target.port));
  if (socket) co_return shared_.drainer.watch(*std::move(socket));
  if (socket.error().fault == Fault::Timeout) {
    socket = socket.error().within("dial {}", target.text());
  }
  log::warning("{}", socket.error().message);
  co_return fail(socket.error());
}

Task<Result<std::vector<Ip>>> Session::untilPermitted(const HostPort& target) {
  for (;;) {
    co_await changed_.wait();
    if (auto addresses = rules_.permit(target)) co_return addresses;
  }
}

Task<> Session::awaitNodeList() {
  co_await nodeWatch_.value().untilListed();
  nodeListed_ = true;
  if (!nodeExists_) rules_.node = {};  // It may have gone since the last watch.
  changed_.notify();
}

void Session::onNode(const kube::Watch::Change& change) {
  nodeExists_ = change.object != nullptr;
  rules_.node =
      nodeExists_ ? kube::Node::from(*change.object, hello_.value().egressLabel) : kube::Node();
  changed_.notify();
}

void Session::onPod(const kube::Watch::Change& change) {
  if (change.object != nullptr) {
    rules_.pods[change.key] = kube::Pod::from(*change.object);
  } else {
    rules_.pods.erase(change.key);
  }
  changed_.notify();
}

Task<> Session::keepLabels() {
  const bool wanted = rules_.mode >= tunnel::EgressMode::Pod;
  const std::string_view cache =
      config_.apiCache != api_cache::Mode::Off ? nameOf(config_.apiCache) : "";
  const auto hasThem = [&] {
    return rules_.node.carriesPodTraffic == wanted && rules_.node.apiCache == cache;
  };
  for (Backoff backoff(1s, 1min);; co_await sleepFor(backoff.next())) {
    while (!nodeExists_ || hasThem()) co_await changed_.wait();
    json::Object labels{
        {hello_.value().egressLabel, wanted ? json::Value("true") : json::Value()},
        {api_cache::kCacheLabel, cache.empty() ? json::Value() : json::Value(cache)}};
    json::Object patch{{"metadata", json::Object{{"labels", std::move(labels)}}}};
    const auto patched = co_await api_.call("PATCH", "/api/v1/nodes/" + membership_.nodeName(),
                                            std::move(patch), "application/merge-patch+json");
    if (patched) {
      backoff.reset();
    } else {
      log::warning("setting the Node's labels: {}", patched.error().message);
    }
  }
}

// Once, so that a taint which someone has taken off does not come back with each reconnection.
Task<> Session::sendLabelsAndTaints() {
  for (Backoff backoff(1s, 1min);; co_await sleepFor(backoff.next())) {
    join::JoinClient joinClient(shared_.network, endpoint(), config_.program, std::nullopt);
    const Result<> sent = co_await joinClient.labelAndTaint(config_.labelsAndTaints);
    if (!sent) log::warning("sending the node's labels and taints: {}", sent.error().message);
    shared_.hasSentLabelsAndTaints = sent || sent.error().fault == Fault::Forbidden;
    if (shared_.hasSentLabelsAndTaints) co_return;
  }
}

Task<> Session::keepRecord() {
  while (!nodeListed_) co_await changed_.wait();
  std::set<std::vector<Ip>> refused;
  Clock::time_point refusedAt;
  Backoff backoff(1s, kRecordCheckInterval);
  while (!shared_.uplink.isStopping) {
    if (toldAuthorities_) membership_.expectAuthorities(*std::move(toldAuthorities_));
    toldAuthorities_.reset();
    std::vector<Ip> addresses = wantedAddresses();
    if (Clock::now() - refusedAt >= kPauseAfterRefusal) refused.clear();
    // A public address may be another node's too. With none at all, it is still reached by name.
    if (refused.contains(addresses)) std::erase_if(addresses, std::not_fn(&Ip::isPrivate));
    if (refused.contains(addresses)) addresses.clear();
    if (!membership_.wantsUpdate(addresses)) {
      backoff.reset();
      co_await untilNotified(changed_, kRecordCheckInterval);
      continue;
    }
    const auto updated = co_await membership_.update(addresses);
    client_->replaceEndpoint(endpoint());
    if (updated && membership_.wantsUpdate(addresses)) {
      log::warning("a new certificate is due at once; is this machine's clock, at {}, right?",
                   formatTime(wallNow()));
      co_await sleepFor(kPauseAfterRefusal);
    }
    if (!updated) log::warning("updating the node's record: {}", updated.error().message);
    if (!updated && updated.error().fault == Fault::Forbidden) {
      refused.insert(std::move(addresses));
      refusedAt = Clock::now();
    }
    co_await sleepFor(updated ? 1s : backoff.next());
  }
  co_await forever();  // Open streams have yet to drain.
}

Task<> Session::saveServers() {
  const Result<> saved = co_await membership_.saveServers();
  if (!saved) log::warning("keeping the servers' addresses: {}", saved.error().message);
}

std::vector<Ip> Session::wantedAddresses() const {
  if (!config_.addresses.empty()) return config_.addresses;
  std::vector<Ip> addresses = rules_.node.internalAddresses;
  if (addresses.empty()) addresses = rules_.node.externalAddresses;
  std::erase_if(addresses, std::mem_fn(&Ip::isMachineLocal));
  if (addresses.empty() && linkAddress_) addresses.push_back(*linkAddress_);
  return addresses;
}

}  // namespace postern::agent
