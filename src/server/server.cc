#include "server/server.h"

#include "base/crypto.h"
#include "base/log.h"
#include "gateway/cluster_objects.h"
#include "io/cross_loop.h"
#include "io/workers.h"
#include "join/rules.h"
#include "join/upkeep.h"
#include "server/front.h"
#include "server/layout.h"
#include "server/rbac.h"
#include "store/deferral.h"
#include "tunnel/cluster_routes.h"

namespace postern::server {
namespace {

// For last responses to reach their clients before the connections are dropped.
constexpr Duration kTimeToClose = 1s;

class Server {
 public:
  Server(const Config& config, Startup startup)
      : config_(config),
        startup_(std::move(startup)),
        workers_(config.threads),
        controlPool_(makePool(/*logs=*/true)),
        api_(controlPool_ ? std::make_unique<kube::Api>(controlPool_->sender()) : nullptr),
        switchboard_(startup_.policy, network_),
        passwords_(config.nodePasswordFiles, /*hasSecrets=*/api_ != nullptr),
        records_(api_ ? recordsInCluster() : std::move(startup_.localRecords),
                 std::bind_front(&Server::spreadRecord, this)),
        onDisk_(api_ ? std::make_unique<store::Records>(std::move(startup_.localRecords))
                     : nullptr),
        tokens_(
            api_ ? store::openTokenSecrets(*api_, config.program) : std::move(startup_.localTokens),
            passwords_, switchboard_.policy(), startup_.pin),
        registrar_({records_, switchboard_.table(), passwords_, tokens_, startup_.issuer,
                    config.claimLifetime, api_.get(), onDisk_.get()}),
        upkeep_(registrar_, switchboard_.registry()),
        staticFiles_(Layout(config.dataDir).staticFolder()) {
    if (startup_.sshKey) {
      sshFleet_ = std::make_unique<tunnel::ssh::Fleet>(
          config.ssh, *startup_.sshKey, switchboard_.directory(), network_, api_.get());
    }
    const auto gather = [this] {
      return runOn(workers_.loop(0), std::bind_front(&Server::gatherMetrics, this));
    };
    const Front::Shared shared{
        config, startup_,     status_,        {records_, registrar_, switchboard_},
        gather, staticFiles_, sshFleet_.get()};
    while (fronts_.size() < workers_.size()) {
      fronts_.push_back(std::make_unique<Front>(
          shared, fronts_.empty() ? controlPool_ : makePool(/*logs=*/false)));
    }
  }

  void start() {
    for (size_t i = 0; api_ && i < fronts_.size(); ++i) {
      workers_.spawn(i, [pool = fronts_[i]->pool()] { return pool->watchHealth(); });
    }
    background_.spawn(load());
    background_.spawn(acceptOnPort());
    background_.spawn(acceptOnEgressSocket());
    background_.spawn(renewLeaves());
    followFiles();
  }

  Task<> stop() {
    status_.stopping = true;
    co_await sleepFor(config_.shutdownDelay);
    co_await race(untilEveryFront(&Front::drain), sleepFor(config_.shutdownTimeout));
    background_.cancelAll();
    co_await race(untilEveryFront(&Front::close), sleepFor(kTimeToClose));
    if (sshFleet_) sshFleet_->stop();
    co_await workers_.stop();
    // Each holds connections of its own loop.
    for (size_t i = 0; i < fronts_.size(); ++i) {
      auto destroy = [front = std::move(fronts_[i])]() mutable {
        front.reset();
        return true;
      };
      co_await callOn(workers_.loop(i), std::move(destroy));
    }
    fronts_.clear();
  }

 private:
  std::unique_ptr<store::NodeBackend> recordsInCluster() {
    const std::string caKey = startup_.issuer.clientCa.credential().key.privatePem();
    return store::openSecretsOrLeases(
        *api_, config_.program,
        {hmacBytes("SHA256", caKey, "deferred node records"),
         std::bind_front(&join::Passwords::haveSamePassword, &passwords_)});
  }

  std::shared_ptr<gateway::Pool> makePool(bool logs) {
    if (!startup_.upstream) return nullptr;
    return std::make_shared<gateway::Pool>(network_, startup_.apiServers,
                                           startup_.upstream->value(), logs);
  }

  Task<> acceptOnPort() {
    for (size_t turn = 0;; ++turn) {
      Descriptor accepted = co_await startup_.port->accept();
      if (status_.connections < config_.mostConnections) {
        ++status_.connections;
        handOver(turn, &Front::servePort, std::move(accepted));
      } else if (std::has_single_bit(++connectionsRefused_)) {
        log::warning("turned a connection away, as --max-connections are open; {} so far",
                     connectionsRefused_);
      }
    }
  }

  Task<> acceptOnEgressSocket() {
    for (size_t turn = 0;; ++turn) {
      handOver(turn, &Front::serveEgressSocket, co_await startup_.egressSocket->accept());
    }
  }

  void handOver(size_t turn, Task<> (Front::*serve)(Descriptor), Descriptor accepted) {
    const size_t index = turn % fronts_.size();
    workers_.spawn(index,
                   [front = fronts_[index].get(), serve, fd = std::move(accepted)]() mutable {
                     return (front->*serve)(std::move(fd));
                   });
  }

  Task<> load() {
    std::optional<tunnel::ClusterRoutes> routes;
    if (api_) {
      co_await onDisk_->load();
      co_await controlPool_->untilHealthy();
      background_.spawn(checkRights());
      routes.emplace(*api_, switchboard_.table(), config_.program,
                     std::bind_front(&join::Upkeep::onNode, &upkeep_));
    }
    co_await records_.load();
    onEveryFront([](Front& front) { front.keys().markLoaded(); });
    switchboard_.markRecordsLoaded();
    if (api_) background_.spawn(gateway::keepClusterObjects(*api_, advertisedAddress()));
    co_await tokens_.load();
    background_.spawn(tokens_.deleteExpired());
    if (routes) co_await routes->load();
    if (sshFleet_) co_await sshFleet_->untilListed();
    co_await upkeep_.moveClaimsFromDisk();
    switchboard_.markReady();
    log::info("ready, with {} node records", records_.all().size());
    co_await upkeep_.run();
  }

  Task<> checkRights() {
    Backoff backoff(500ms, 5s);
    for (std::string lastComplaint;; co_await sleepFor(backoff.next())) {
      const auto missing = co_await missingRights(*api_, config_);
      if (missing && missing->empty()) break;
      const std::string complaint =
          missing ? fmt::format("Postern's user lacks rights that `postern rbac` prints: {}",
                                joinWith(*missing, "; "))
                  : "cannot check Postern's rights: " + missing.error().message;
      if (complaint != std::exchange(lastComplaint, complaint)) log::error("{}", complaint);
    }
    status_.hasRights = true;
  }

  [[nodiscard]] std::optional<HostPort> advertisedAddress() const {
    if (!config_.advertiseAddress) return std::nullopt;
    const uint16_t port = config_.advertisePort;
    return HostPort{config_.advertiseAddress->text(),
                    port != 0 ? port : startup_.port->address().port};
  }

  void spreadRecord(const std::string& name, const store::SharedRecord& record) {
    switchboard_.table().setRecord(name, record);
    if (!record) switchboard_.registry().forget(name);
    if (switchboard_.table().isRevoked(name)) {
      switchboard_.directory().hangUpUnkeyed(name, join::revokedError(name).message);
    }
    onEveryFront([name, record](Front& front) { front.keys().set(name, record); });
  }

  void followFiles() {
    background_.spawn(startup_.serving.follow(disk_, [this](const tls::Context& serving) {
      onEveryFront([serving](Front& front) { front.useServing(serving); });
    }));
    for (auto& bundle : startup_.clientCas.bundles) {
      background_.spawn(bundle.follow(disk_, [this](const pki::Chain& /*changed*/) {
        onEveryFront([trust = startup_.clientCas.trust()](Front& front) { front.useTrust(trust); });
      }));
    }
    if (!startup_.upstream) return;
    background_.spawn(startup_.upstream->follow(disk_, [this](const auto& access) {
      onEveryFront([access](Front& front) { front.useAccess(access); });
    }));
  }

  Task<> renewLeaves() {
    // Often, since a clock may be set, and others may write these files with a shorter lifetime.
    const Duration interval = std::min<Duration>(config_.certificateLifetime / 30, 1min);
    for (;; co_await sleepFor(interval)) {
      auto renew = [leaves = startup_.leaves]() -> Result<pki::Expiries> { return leaves.renew(); };
      if (auto ends = co_await disk_.run(std::move(renew))) storedExpiries_ = *std::move(ends);
    }
  }

  void reportExpiries(metrics::Report& report) const {
    pki::Expiries all = storedExpiries_;
    all.merge(pki::Expiries(startup_.serving.expiries()));
    if (startup_.upstream) all.merge(pki::Expiries(startup_.upstream->expiries()));
    for (const auto& [name, record] : records_.all()) {
      if (const auto end = record->firstExpiry()) {
        WallTime& first = all.try_emplace("nodes", *end).first->second;
        first = std::min(first, *end);
      }
    }
    for (const auto& [name, end] : all) {
      report.gauge({"postern_certificate_expiry_timestamp_seconds", "When a certificate ends."},
                   {{"certificate", name}}, end.time_since_epoch().count());
    }
  }

  Task<metrics::Report> gatherMetrics() {
    metrics::Report report;
    for (size_t i = 0; i < fronts_.size() && fronts_[i]; ++i) {
      report.add(
          co_await callOn(workers_.loop(i), std::bind_front(&Front::report, fronts_[i].get())));
    }
    startup_.report(report);
    reportExpiries(report);
    report.gauge({"postern_connections", "Connections on the TLS port."}, {},
                 status_.connections.load());
    report.counter({"postern_connections_refused_total", "Connections past --max-connections."}, {},
                   connectionsRefused_);
    report.gauge({"postern_tunnels", "Nodes that have a tunnel."}, {},
                 switchboard_.registry().connectedNodes());
    report.gauge({"postern_konnectivity_agents", "Konnectivity agents that are connected."}, {},
                 switchboard_.directory().konnectivity.all().size());
    if (sshFleet_) sshFleet_->report(report);
    metrics::reportProcess(report);
    co_return report;
  }

  template <typename Change>
  void onEveryFront(const Change& change) {
    for (size_t i = 0; i < fronts_.size(); ++i) {
      if (!fronts_[i]) continue;  // The server is stopping.
      if (i == 0) {
        change(*fronts_[i]);
      } else {
        workers_.loop(i).post([change, front = fronts_[i].get()] { change(*front); });
      }
    }
  }

  // Runs the step on all at once.
  Task<> untilEveryFront(Task<> (Front::*step)()) {
    TaskSet steps;
    for (size_t i = 0; i < fronts_.size(); ++i) steps.spawn(untilFront(i, step));
    co_await steps.untilEmpty();
  }

  Task<> untilFront(size_t index, Task<> (Front::*step)()) {
    co_await runOn(workers_.loop(index), [front = fronts_[index].get(), step] {
      return then<bool>((front->*step)(), true);
    });
  }

  const Config& config_;
  Startup startup_;
  Status status_;
  uint64_t connectionsRefused_ = 0;
  pki::Expiries storedExpiries_;
  Workers workers_;
  Network network_;
  HelperPool disk_{"reloads", 1, 8};
  std::shared_ptr<gateway::Pool> controlPool_;  // The first front's too.
  std::unique_ptr<kube::Api> api_;
  tunnel::Switchboard switchboard_;
  join::Passwords passwords_;
  store::Records records_;
  std::unique_ptr<store::Records> onDisk_;  // With Kubernetes.
  join::TokenOffice tokens_;
  join::Registrar registrar_;
  join::Upkeep upkeep_;
  join::StaticFiles staticFiles_;
  std::unique_ptr<tunnel::ssh::Fleet> sshFleet_;
  std::vector<std::unique_ptr<Front>> fronts_;
  TaskSet background_;
};

}  // namespace

Task<Result<>> run(Config config, Announce announce, Task<> stop) {
  CO_TRY_ASSIGN(Startup startup, Startup::prepare(config));
  log::info("Postern {} listens on {}", POSTERN_VERSION, startup.port->address().text());
  const std::string command = startup.joinCommand;
  const std::string withToken = startup.joinCommandWithToken;
  Server server(config, std::move(startup));
  server.start();
  // Whoever sees the announcement may stop the server at once.
  TaskSet stopping;
  stopping.spawn(std::move(stop));
  announce(command, withToken);
  co_await stopping.untilEmpty();
  log::info("stopping");
  co_await server.stop();
  co_return {};
}

}  // namespace postern::server
