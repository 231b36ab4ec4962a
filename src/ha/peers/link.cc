#include "ha/peers/link.h"

#include "base/log.h"
#include "kube/status.h"
#include "net/lines.h"

namespace postern::peers {
namespace {

constexpr size_t kLongestLine = size_t{256} * 1024;
// A node may have one of each kind.
constexpr size_t kMostTunnels = 600'000;
constexpr size_t kTunnelsEndedInTurn = 512;
constexpr Duration kTimeToLink = 5s;

http::Endpoint endpointOf(const HostPort& address, const tls::Context& context) {
  return {{.authority = address}, context, std::string(kLinkName)};
}

}  // namespace

Link::Link(Network& network, routing::SharedDirectory& directory, const HostPort& address,
           const tls::Context& context, std::function<void()> changed)
    : directory_(directory),
      address_(address),
      client_(std::make_shared<http::Client>(network, endpointOf(address, context))),
      relay_(std::make_shared<Relay>(network, client_->endpoint())),
      changed_(std::move(changed)) {
  directory.write()->relayed.servers[address.text()] = std::bind_front(&Relay::send, relay_);
}

Link::~Link() {
  directory_.write()->relayed.servers.erase(address_.text());
  relay_->close();
}

void Link::useContext(const tls::Context& context) {
  client_->replaceEndpoint(endpointOf(address_, context));
  relay_->useContext(context);
}

kube::Api Link::api() const {
  return kube::Api(
      [client = client_](http::Request request) { return client->send(std::move(request)); });
}

Task<> Link::run() {
  for (Backoff backoff(100ms, 1s);; co_await sleepFor(backoff.next())) {
    const Result<> heard = co_await listen();
    const std::string why = heard ? "it closed the link" : heard.error().message;
    const bool wasUp = std::exchange(isUp_, false);
    const std::string end =
        fmt::format("the link to its server, {}, was lost: {}", address_.text(), why);
    while (!tunnels_.empty()) {
      tunnels_.extract(tunnels_.begin()).mapped()->noteEnd(end);
      if ((tunnels_.size() + 1) % kTunnelsEndedInTurn == 0) co_await Loop::current().nextTurn();
    }
    relay_->noteLoss(why);
    if (wasUp) {
      lastLost_ = Clock::now();
      backoff.reset();
    }
    if (std::exchange(trouble_, why) == why) continue;
    log::warning("no link to server {}: {}", address_.text(), why);
    changed_();
  }
}

Task<Result<>> Link::listen() {
  http::Request request{.target = std::string(kAnnouncementsPath)};
  CO_TRY_ASSIGN(const http::Response response,
                co_await withTimeout(kTimeToLink, "linking", client_->send(std::move(request))));
  if (response.status != 200 || !response.body) {
    const auto body = co_await http::readBody(response.body, http::kSmallMessage);
    client_->replaceEndpoint(client_->endpoint());  // It judged our certificate when we connected.
    co_return fail(kube::errorIn(response, body.value_or("")));
  }
  co_return co_await forEachLine(*response.body, kLongestLine, std::bind_front(&Link::hear, this));
}

Result<> Link::hear(std::string_view text) {
  TRY_ASSIGN(const json::Value line, json::parse(text));
  const std::string kind = json::text(line, "/kind");
  if (kind == "server") {
    TRY_ASSIGN(ServerState serverState, ServerState::decode(line));
    if (serverState.address != address_) {
      return fail(Fault::Invalid, "the server there has the --peer-address {}",
                  serverState.address.text());
    }
    serverState_ = std::move(serverState);
    if (isUp_) changed_();
  } else if (kind == "synced" && serverState_) {
    log::info("linked to server {}", address_.text());
    isUp_ = true;
    trouble_.clear();
    changed_();
  } else if (auto announcement = TunnelAnnouncement::decode(line)) {
    if (tunnels_.size() >= kMostTunnels)
      return fail(Fault::TooLarge, "it tells of more than {} tunnels", kMostTunnels);
    hearOfTunnel(*std::move(announcement));
  }
  return {};
}

void Link::hearOfTunnel(TunnelAnnouncement announcement) {
  std::pair key{announcement.kind, announcement.key};
  auto old = tunnels_.find(key);
  if (old != tunnels_.end() && old->second->standsFor(announcement)) return;
  // The new one comes first, so that the node is never without.
  auto next =
      announcement.protocol != nullptr
          ? std::make_unique<RelayedTunnel>(directory_, address_, relay_, std::move(announcement))
          : nullptr;
  if (old != tunnels_.end()) {
    old->second->noteEnd(fmt::format("server {} held it, and its log says why", address_.text()));
    tunnels_.erase(old);
  }
  if (next) tunnels_.emplace(std::move(key), std::move(next));
}

}  // namespace postern::peers
