#include "agent/session.h"

#include "base/encoding.h"
#include "base/log.h"
#include "join/agent_config.h"
#include "join/applicant.h"
#include "tunnel/remotedialer/agent_end.h"

namespace postern::agent {
namespace {

constexpr Duration kTimeToDial = 10s;
// The server may hear of a new pod a moment before its own node does.
constexpr Duration kTimeToHearOfPod = 2s;
constexpr Duration kRecordCheckInterval = 10s;
constexpr Duration kPauseAfterRefusal = 10min;

Task<> untilNotified(Signal& signal) { co_await signal.wait(); }

}  // namespace

Session::Session(Network& network, const Config& config, Membership& membership, bool& marked)
    : network_(network),
      config_(config),
      membership_(membership),
      marked_(marked),
      client_(network, membership.endpoint()),
      api_([this](http::Request request) { return client_.send(std::move(request)); }),
      rules_{.allowed = config.allowed} {}

Task<Error> Session::run() {
  const std::string protocol(config_.speaksRemotedialer ? "http/1.1" : tunnel::native::kProtocol);
  auto link = co_await http::connectTo(network_, membership_.endpoint(), protocol);
  reached_ = link || link.error().fault == Fault::Unauthenticated;
  if (!link) co_return link.error();
  if (link->stream->protocol() != protocol && !config_.speaksRemotedialer) {
    co_return Error{Fault::Unreachable, config_.server.text() + " does not speak " + protocol +
                                            "; for a k3s server, give --tunnel remotedialer"};
  }
  // On the server's own machine, the address is the server's.
  const auto local = link->local.ip();
  if (local && !local->isMachineLocal() && local != link->remote.ip()) linkAddress_ = local;
  if (config_.speaksRemotedialer) co_return co_await runRemotedialer(std::move(link->stream));
  tunnel::native::AgentDuties duties{std::bind_front(&Session::onHello, this),
                                     std::bind_front(&Session::dial, this)};
  co_return co_await tunnel::native::serveAgentEnd(std::move(link->stream), std::move(duties));
}

Task<Error> Session::runRemotedialer(std::unique_ptr<Stream> connection) {
  auto webSocket = co_await withTimeout(
      kTimeToDial, "opening the WebSocket",
      tunnel::remotedialer::openWebSocket(std::move(connection), config_.server, config_.program));
  if (!webSocket) co_return webSocket.error();
  TaskSet briefing;
  briefing.spawn(fetchHello());
  greeted_ = true;
  co_return co_await tunnel::remotedialer::serveAgentEnd(*std::move(webSocket),
                                                         std::bind_front(&Session::dial, this));
}

// This protocol has none. Until it is known, only the kubelet and --allow are dialled.
Task<> Session::fetchHello() {
  for (Backoff backoff(1s, 1min);; co_await sleepFor(backoff.next())) {
    const auto told = co_await api_.get("/v1-" + config_.program + "/config");
    if (!told) {
      log::warning("fetching the server's configuration: {}", told.error().message);
      continue;
    }
    const auto mode = tunnel::parseEgressMode(json::text(*told, "/EgressSelectorMode"));
    onHello({mode.value_or(tunnel::EgressMode::Agent), !json::flag(*told, "/DisableAPIServer"),
             tunnel::egressLabel(config_.program), join::rangesUnder(*told, "ClusterIPRange")});
    co_return;
  }
}

void Session::onHello(tunnel::native::Hello hello) {
  if (hello_) return;
  greeted_ = true;
  const std::string& node = membership_.nodeName();
  log::info("tunnel connected to {} as node {}", config_.server.text(), node);
  rules_.mode = hello.mode;
  rules_.clusterRanges = hello.podRanges;
  nodeListed_ = !hello.hasKubernetes;
  hello_ = std::move(hello);
  background_.spawn(keepRecord());
  if (!marked_) background_.spawn(sendMarks());
  if (!hello_->hasKubernetes) return;
  background_.spawn(
      watch("/api/v1/nodes", "metadata.name=" + node, std::bind_front(&Session::onNode, this)));
  background_.spawn(keepLabel());
  if (rules_.mode < tunnel::EgressMode::Pod) return;
  background_.spawn(
      watch("/api/v1/pods", "spec.nodeName=" + node, std::bind_front(&Session::onPod, this)));
}

Task<tunnel::DialResult> Session::dial(HostPort target) {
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
  if (socket) co_return *std::move(socket);
  if (socket.error().fault == Fault::Timeout) {
    socket = socket.error().within("dial {}", target.text());
  }
  log::warning("{}", socket.error().message);
  co_return fail(socket.error());
}

Task<Result<std::vector<Ip>>> Session::untilPermitted(const HostPort& target) {
  for (;;) {
    co_await news_.wait();
    if (auto addresses = rules_.permit(target)) co_return addresses;
  }
}

Task<> Session::watch(std::string path, std::string selector, kube::Watch::Observer observer) {
  const bool ofNode = path.ends_with("nodes");
  kube::Watch changes(api_, std::move(path), "fieldSelector=" + percentEncode(selector),
                      std::move(observer));
  TaskSet running;
  running.spawn(changes.run());
  co_await changes.untilListed();
  nodeListed_ = nodeListed_ || ofNode;
  news_.notify();
  co_await forever();
}

void Session::onNode(const kube::Watch::Change& change) {
  nodeExists_ = change.object != nullptr;
  rules_.node =
      nodeExists_ ? kube::Node::from(*change.object, hello_.value().egressLabel) : kube::Node();
  news_.notify();
}

void Session::onPod(const kube::Watch::Change& change) {
  if (change.object != nullptr) {
    rules_.pods[change.key] = kube::Pod::from(*change.object);
  } else {
    rules_.pods.erase(change.key);
  }
  news_.notify();
}

Task<> Session::keepLabel() {
  const bool wanted = rules_.mode >= tunnel::EgressMode::Pod;
  for (Backoff backoff(1s, 1min);; co_await sleepFor(backoff.next())) {
    while (!nodeExists_ || rules_.node.carriesPodTraffic == wanted) co_await news_.wait();
    json::Object labels{{hello_.value().egressLabel, wanted ? json::Value("true") : json::Value()}};
    json::Object patch{{"metadata", json::Object{{"labels", std::move(labels)}}}};
    const auto patched = co_await api_.call("PATCH", "/api/v1/nodes/" + membership_.nodeName(),
                                            std::move(patch), "application/merge-patch+json");
    if (patched) {
      backoff.reset();
    } else {
      log::warning("setting the Node's egress label: {}", patched.error().message);
    }
  }
}

// Once, so that a taint which someone has taken off does not come back with each reconnection.
Task<> Session::sendMarks() {
  for (Backoff backoff(1s, 1min);; co_await sleepFor(backoff.next())) {
    join::Applicant applicant(network_, membership_.endpoint(), config_.program, std::nullopt);
    const Result<> sent = co_await applicant.mark(config_.marks);
    if (!sent) log::warning("sending the node's labels and taints: {}", sent.error().message);
    marked_ = sent || sent.error().fault == Fault::Forbidden;
    if (marked_) co_return;
  }
}

Task<> Session::keepRecord() {
  while (!nodeListed_) co_await news_.wait();
  std::vector<Ip> refused;
  Clock::time_point refusedAt;
  for (;; co_await untilNews(kRecordCheckInterval)) {
    std::vector<Ip> addresses = wantedAddresses();
    // The node is still reached by name.
    if (addresses == refused && Clock::now() - refusedAt < kPauseAfterRefusal) addresses.clear();
    if (!membership_.wantsUpdate(addresses)) continue;
    const auto updated = co_await membership_.update(addresses);
    if (updated) client_.replaceEndpoint(membership_.endpoint());
    if (updated && membership_.wantsUpdate(addresses)) {
      log::warning("a new certificate is due at once; is this machine's clock, at {}, right?",
                   formatTime(wallNow()));
      co_await sleepFor(kPauseAfterRefusal);
    }
    if (!updated) log::warning("updating the node's record: {}", updated.error().message);
    if (!updated && updated.error().fault == Fault::Forbidden) {
      refused = std::move(addresses);
      refusedAt = Clock::now();
    }
    co_await sleepFor(1s);
  }
}

Task<> Session::untilNews(Duration longest) {
  return race(untilNotified(news_), sleepFor(longest));
}

std::vector<Ip> Session::wantedAddresses() const {
  if (!config_.addresses.empty()) return config_.addresses;
  std::vector<Ip> addresses = rules_.node.internalAddresses;
  std::erase_if(addresses, std::mem_fn(&Ip::isMachineLocal));
  if (addresses.empty() && linkAddress_) addresses.push_back(*linkAddress_);
  return addresses;
}

}  // namespace postern::agent
