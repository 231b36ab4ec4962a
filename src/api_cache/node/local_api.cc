#include "api_cache/node/local_api.h"

#include <tuple>
#include <utility>

#include "base/crypto.h"
#include "base/file.h"
#include "base/last_failure.h"
#include "base/log.h"
#include "base/text.h"
#include "kube/status.h"
#include "net/http/http1_server.h"
#include "net/http/http2_exchange.h"
#include "net/socket.h"
#include "net/tls/connection.h"

namespace postern::api_cache {
namespace {

constexpr const char* kCacheFile = "/api-cache.db";
constexpr size_t kMemoryOfStore = size_t{48} << 20;
// The rest is for the kubelet and kube-proxy, and for handshakes.
constexpr size_t kMostConnectionsOfPods = 512;
constexpr size_t kMostCacheConnections = 1024;
constexpr size_t kMostServedAddresses = 16;
constexpr size_t kShortestCacheKey = 32;
// A burst of changes is one transaction.
constexpr Duration kPauseBeforeSaving = 1s;
constexpr Duration kBetweenAgings = 10min;

Result<pki::Authority> loadOwnAuthority(const std::string& folder) {
  const std::string file = fmt::format("{}/{}", folder, LocalApi::kAuthorityFile);
  const std::string stem = file.substr(0, file.rfind('.'));
  if (pathExists(file)) return pki::Authority::load(stem);
  pki::Authority made = pki::Authority::createTimeless("postern-api-cache");
  TRY(made.credential().save(stem));
  return made;
}

Result<std::string> loadCacheKey(const LocalApi::Settings& settings) {
  const bool isOwn = settings.keyFile.empty();
  const std::string file = isOwn ? settings.folder + "/api-cache.key" : settings.keyFile;
  if (isOwn && !pathExists(file)) TRY(writeFile(file, randomSecret() + "\n"));
  TRY_ASSIGN(const std::string key, readFile(file));
  if (trim(key).size() >= kShortestCacheKey) return std::string(trim(key));
  return fail(Fault::Invalid, "{} must hold at least {} random bytes", file, kShortestCacheKey);
}

}  // namespace

Result<std::unique_ptr<LocalApi>> LocalApi::open(Settings settings, Link& link) {
  TRY_ASSIGN(pki::Authority authority, loadOwnAuthority(settings.folder));
  auto api = std::make_unique<LocalApi>(std::move(settings), link, std::move(authority));
  if (link.mode() == Mode::Disk) {
    TRY_ASSIGN(const std::string key, loadCacheKey(api->settings_));
    api->disk_ = std::make_shared<Disk>(api->settings_.folder + kCacheFile, key);
    TRY_ASSIGN(const Disk::Values saved, api->disk_->load());
    api->store_.load(saved);
    api->background_.spawn(api->keepSaved());
  }
  TRY_ASSIGN(api->listener_, Listener::onTcp({"::", api->settings_.port}));
  api->accepting_.spawnEssential("accepts on the API cache's port", api->accept());
  log::info("the API cache listens on port {}, with {} entries", api->settings_.port,
            api->store_.entryCount());
  return api;
}

void LocalApi::removeSaved(const std::string& folder) { Disk(folder + kCacheFile, "none").wipe(); }

LocalApi::LocalApi(Settings settings, Link& link, pki::Authority authority)
    : settings_(std::move(settings)),
      authority_(std::move(authority)),
      store_(kMemoryOfStore, link.mode() == Mode::Disk),
      views_(authority_.bundlePem()),
      upstream_(link, store_, settings_.sendDirectly),
      cache_(upstream_, store_, views_) {
  store_.onChange = [this] { changed_.notify(); };
  background_.spawn(keepAging());
}

void LocalApi::servePodsAt(const std::optional<Ip>& address, std::vector<Cidr> ranges) {
  podRanges_ = std::move(ranges);
  views_.leadPodsTo(
      address.transform([&](const Ip& one) { return HostPort{one.text(), settings_.port}; }));
}

Task<> LocalApi::wipe() {
  if (store_.entryCount() > 0) log::warning("wiping the API cache, as the node is dismissed");
  store_.clear();
  if (!disk_) co_return;
  std::ignore = co_await helper_.run([disk = disk_]() -> Result<> {
    disk->wipe();
    return {};
  });
}

Task<> LocalApi::handOver() {
  accepting_.cancelAll();
  listener_.reset();
  background_.cancelAll();
  if (!disk_) co_return;
  std::ignore = co_await save();
  std::ignore = co_await helper_.run([disk = std::exchange(disk_, nullptr)]() -> Result<> {
    disk->close();
    return {};
  });
}

Task<> LocalApi::accept() {
  for (;;) {
    auto socket = std::make_unique<Socket>(co_await listener_->accept(), Socket::Kind::Tcp);
    const std::optional<Ip> from = socket->peerAddress().ip();
    const std::optional<Ip> to = socket->localAddress().ip();
    if (!from || !to || !mayCall(*from, *to)) continue;
    if (connections_.size() < (from->isLoopback() ? kMostCacheConnections : kMostConnectionsOfPods))
      connections_.spawn(serve(std::move(socket), *to));
  }
}

// Another network's pods may have any private address.
bool LocalApi::mayCall(const Ip& from, const Ip& to) const {
  if (from.isLoopback() || from == to) return true;
  return podRanges_.empty() ? from.isPrivate() : anyContains(podRanges_, from);
}

Task<> LocalApi::serve(std::unique_ptr<Stream> socket, Ip dialled) {
  const Result<tls::Context> context = contextFor(dialled);
  if (!context) co_return;
  auto secured = co_await withTimeout(10s, "the TLS handshake",
                                      tls::Connection::accept(std::move(socket), *context));
  if (!secured) {
    log::debug("the API cache: {}", secured.error().message);
    co_return;
  }
  const pki::Chain chain = (*secured)->peerChain();
  const auto shown = chain.empty() ? std::nullopt : std::optional(chain.front());
  // A pod on the host's network comes by loopback too.
  const bool isOfNode = shown && settings_.recognize(*shown);
  if (!isOfNode && connections_.size() > kMostConnectionsOfPods) co_return;
  const http::Handler handler = std::bind_front(&LocalApi::answer, this, shown);
  const auto speak = (*secured)->protocol() == "h2" ? http::serveHttp2 : http::serveHttp1;
  co_await speak(*std::move(secured), handler, {});
}

Result<tls::Context> LocalApi::contextFor(const Ip& address) {
  if (const auto found = contexts_.find(address); found != contexts_.end()) return found->second;
  if (contexts_.size() >= kMostServedAddresses) contexts_.clear();
  const pki::Credential serving =
      authority_.issueForItsLife({.commonName = address.text(), .addresses = {address}});
  TRY_ASSIGN(const tls::Context context, tls::Context::forServer(serving, {"h2", "http/1.1"}));
  return contexts_.emplace(address, context).first->second;
}

Task<http::Response> LocalApi::answer(const std::optional<pki::Certificate>& shown,
                                      http::Request& request) {
  std::optional<Credentials> credentials =
      shown ? settings_.recognize(*shown)
            : Credentials{Credentials::Kind::Header,
                          std::string(request.headers.get("authorization"))};
  if (!credentials) {
    co_return kube::statusResponse(
        {Fault::Unauthenticated,
         "this node's API cache takes tokens, and of certificates only its kubelet's and "
         "kube-proxy's; call kubernetes.default.svc"});
  }
  if (request.isConnect())
    co_return kube::statusResponse({Fault::Forbidden, "the API cache takes no CONNECT"});
  if (!request.isUpgrade()) request.headers.removeHopByHop();
  request.headers.removeIf([](std::string_view name) {
    return name == "authorization" || name.starts_with("postern-");
  });
  co_return co_await cache_.serve(*std::move(credentials), request);
}

Task<> LocalApi::keepSaved() {
  Backoff backoff(5s, 5min);
  for (LastFailure failure;;) {
    while (!store_.hasChanges() && !isDiskBehind_) co_await changed_.wait();
    co_await sleepFor(kPauseBeforeSaving);
    const Result<> saved = co_await save();
    if (failure.isNew(saved)) log::warning("saving the API cache: {}", failure.cause());
    if (saved) backoff.reset();
    if (!saved) co_await sleepFor(backoff.next());
  }
}

Task<Result<>> LocalApi::save() {
  // Until it is known to have ended well.
  const bool afresh = std::exchange(isDiskBehind_, true);
  if (afresh) store_.forgetWhatIsSaved();
  CO_TRY(co_await helper_.run([disk = disk_, changes = store_.takeChanges(), afresh] {
    return disk->save(changes, afresh);
  }));
  isDiskBehind_ = false;
  co_return {};
}

Task<> LocalApi::keepAging() {
  for (;;) {
    co_await sleepFor(kBetweenAgings);
    if (upstream_.isOnline()) cache_.age(kBetweenAgings);
  }
}

}  // namespace postern::api_cache
