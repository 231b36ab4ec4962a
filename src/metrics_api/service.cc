#include "metrics_api/service.h"

#include <functional>
#include <memory>
#include <utility>

#include "base/log.h"
#include "kube/status.h"
#include "metrics_api/registration.h"
#include "net/http/http1_server.h"
#include "net/http/http2_exchange.h"
#include "net/socket.h"
#include "net/tls/connection.h"

namespace postern::metrics_api {
namespace {

// An API server needs a few.
constexpr size_t kMostConnections = 256;
// An open connection would hold up a drain, and a new one never leaves the machine.
constexpr Duration kLongestIdleConnection = 5s;
// The API server's check of availability waits 5 s.
constexpr Duration kTimeForTrust = 3s;

Scraper::Kubelets scrapedBy(gateway::KubeletClient& kubelets) {
  const auto scrape = [&kubelets](const std::string& node) {
    return kubelets.scrape(node, "/metrics/resource", {{"accept-encoding", "gzip"}});
  };
  return {scrape, std::bind_front(&gateway::KubeletClient::checkPresent, &kubelets)};
}

kube::Watch::Observer keeping(Inventory::Subjects& subjects) {
  return [&subjects](const kube::Watch::Change& change) {
    Inventory::set(subjects, change.key, change.object);
  };
}

}  // namespace

Service::Service(kube::Api::Sender sender, const auth::Authorizer& authorizer,
                 gateway::KubeletClient& kubelets)
    : api_(std::move(sender)),
      scraper_(inventory_, scrapedBy(kubelets)),
      resources_(authorizer, inventory_, scraper_),
      trustWatch_(api_, kube::kConfigMaps.pathIn("kube-system"),
                  fmt::format("fieldSelector=metadata.name%3D{}", kAggregatorTrustName),
                  [this](const kube::Watch::Change& change) { trust_.use(change.object); }),
      nodeWatch_(api_, kube::kNodes.pathIn(""), "", keeping(inventory_.nodes)),
      podWatch_(api_, kube::kPods.pathIn(""), "fieldSelector=status.phase%3DRunning",
                keeping(inventory_.pods)) {
  for (kube::Watch* watch : {&trustWatch_, &nodeWatch_, &podWatch_})
    background_.spawnEssential("watches the cluster for the metrics API", watch->run());
  background_.spawn(markWhenListed());
}

void Service::accept(Descriptor dialled, const tls::Context& serving) {
  if (connections_.size() < kMostConnections)
    connections_.spawn(serve(std::move(dialled), serving));
}

Task<> Service::markWhenListed() {
  co_await nodeWatch_.untilListed();
  co_await podWatch_.untilListed();
  resources_.markListed();
}

Task<> Service::serve(Descriptor dialled, tls::Context serving) {
  auto socket = std::make_unique<Socket>(std::move(dialled), Socket::Kind::Unix);
  auto secured = co_await withTimeout(10s, "the TLS handshake",
                                      tls::Connection::accept(std::move(socket), serving));
  if (!secured) {
    log::debug("the metrics API: {}", secured.error().message);
    co_return;
  }
  co_await race(trustWatch_.untilListed(), sleepFor(kTimeForTrust));
  const http::Handler handler = std::bind_front(&Service::answer, this, (*secured)->peerChain());
  const auto speak = (*secured)->protocol() == "h2" ? http::serveHttp2 : http::serveHttp1;
  http::ServerOptions options;
  options.http2.idleness = options.http2.pingInterval = kLongestIdleConnection;
  co_await speak(*std::move(secured), handler, options);
}

Task<http::Response> Service::answer(const pki::Chain& chain, http::Request& request) {
  // At each request, since a connection can outlast a certificate or its CA.
  const Result<auth::User> user = trust_.authenticate(chain, request.headers);
  if (!user) co_return kube::statusResponse(user.error());
  auto response = co_await resources_.serve(*user, request);
  co_return response ? *std::move(response) : kube::statusResponse(response.error());
}

}  // namespace postern::metrics_api
