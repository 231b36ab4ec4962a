#include "server/server.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "api_cache/server/offline_grace.h"
#include "async/cross_loop.h"
#include "async/heap_trimming.h"
#include "async/worker_threads.h"
#include "base/cores.h"
#include "base/log.h"
#include "fleet/exchange.h"
#include "gateway/cluster_objects.h"
#include "metrics_api/endpoint.h"
#include "metrics_api/registration.h"
#include "routing/cluster_routes.h"
#include "routing/connect_routes.h"
#include "server/credential_manager.h"
#include "server/fleet_services.h"
#include "server/ha_services.h"
#include "server/join_services.h"
#include "server/joining.h"
#include "server/layout.h"
#include "server/readiness.h"
#include "server/routed_nodes.h"
#include "server/worker_group.h"

namespace postern::server {
namespace {

// For a balancer, and the `kubernetes` Service, to hear that the server is unready.
constexpr Duration kUsualShutdownDelay = 5s;

// Holds a server's parts, and starts and stops them in order.
class Server {
 public:
  Server(const Config& config, Startup startup)
      : config_(config),
        startup_(std::move(startup)),
        threads_(config.threads.value_or(std::min<size_t>(usableCores(), kMostWorkers))),
        credentials_(config, std::move(startup_.credentials), std::move(startup_.secrets)),
        pool_(makePool(/*logs=*/true)),
        api_(pool_ ? std::make_unique<kube::Api>(pool_->sender()) : nullptr),
        feeds_(api_ ? std::make_unique<gateway::shared_watches::Feeds>(*api_) : nullptr),
        dispatcher_(startup_.policy, network_),
        joins_(config, startup_, credentials_, dispatcher_, api_.get(),
               {std::bind_front(&Server::spreadRecord, this),
                [this] { return ha_.hasNewestSecrets(); }}),
        ha_({config, startup_, network_, credentials_, dispatcher_, joins_.records(), pool_.get(),
             api_.get()}),
        fleet_(config.dataDir, dispatcher_, ha_.mesh()),
        podNetwork_(config.policy.hasPodNetwork
                        ? std::make_unique<podnet::Hub>(dispatcher_.sharedDirectory())
                        : nullptr),
        etcd_(network_, config.etcd),
        ssh_(makeSshConnector()),
        readiness_(dispatcher_, ssh_.get()),
        nodes_(dispatcher_),
        workers_(threads_, dispatcher_) {}

  Task<> start() {
    const admin::AdminContext control{
        joins_.records(),         joins_.nodes(),          dispatcher_,
        fleet_.histories(),       fleet_.relayedHealth(),  podNetwork_.get(),
        config_.servesMetricsApi, startup_.bareJoinCommand};
    const auto gather = [this] {
      return runOn(dispatcher_.loop(), std::bind_front(&Server::gatherMetrics, this));
    };
    const Worker::Shared shared{config_,      startup_.gateway, nodes_, ha_.advertiser(),
                                readiness_,   control,          gather, sharedRoutes(control),
                                feeds_.get(), podNetwork_.get()};
    // Nothing changes the credentials until they are followed.
    co_await workers_.start([this, &shared] {
      const Credentials& first = credentials_.credentials();
      return std::make_unique<Worker>(shared, first.contexts.value().serving, first.trust(),
                                      makePool(/*logs=*/false));
    });
    followCredentials();
    co_await fleet_.start();
    background_.spawnEssential("tells agents of the servers", ha_.advertiser().followMesh());
    if (api_) followHealth();
    background_.spawn(keepHeapTrimmed());
    background_.spawnEssential("loads and keeps the records and routes", load());
    workers_.listen(std::move(startup_.port), std::move(startup_.egressSocket));
  }

  WorkerGroup& workers() { return workers_; }

  // docs/reference/servers.md has the steps.
  Task<> drain() {
    using gateway::filters::Drain;
    readiness_.noteStopping();
    const bool hasSuccessor = ha_.mesh().isAnotherStaying();
    ha_.advertiser().leave();
    if (hasSuccessor) sendClientsOn(true);
    co_await sleepFor(config_.shutdownDelay.value_or(hasSuccessor ? kUsualShutdownDelay : 0s));
    co_await race(untilLeftAlone(), sleepFor(config_.drainTimeout));
    co_await race(untilEveryDrain(&Drain::finish), sleepFor(config_.shutdownTimeout));
    co_await workers_.closeEgressSocket();
    if (config_.drainTimeout > 0s) co_await untilEveryDrain(&Drain::cutDials);
  }

  Task<> stop() {
    background_.cancelAll();
    joins_.stop();
    ha_.stop();
    credentials_.stop();
    co_await workers_.closeEgressSocket();
    co_await workers_.closePort();
    co_await dispatcher_.resumer().stop();
    dispatcher_.registry().forEach([](const std::string& /*node*/, tunnel::Tunnel& one) {
      one.hangUp("the server is shutting down");
    });
    co_await workers_.untilAll(&Worker::close);
    ha_.mesh().stop();
    if (ssh_) ssh_->stop();
    co_await workers_.stop();
    co_await fleet_.stop();
  }

 private:
  std::unique_ptr<gateway::Pool> makePool(bool logs) {
    const auto& upstream = credentials_.credentials().upstream;
    if (!upstream) return nullptr;
    return std::make_unique<gateway::Pool>(network_, startup_.apiServers, upstream->value(), logs);
  }

  std::unique_ptr<routing::SshConnector> makeSshConnector() {
    if (!startup_.sshKey) return nullptr;
    return std::make_unique<routing::SshConnector>(config_.ssh, *startup_.sshKey,
                                                   dispatcher_.sharedDirectory(), threads_,
                                                   network_, api_.get());
  }

  std::vector<auth::Route> sharedRoutes(const admin::AdminContext& control) {
    std::vector<auth::Route> all = routing::connectRoutes(dispatcher_);
    const auto serve = [this](Descriptor dialled) {
      workers_.tellFirst([end = std::move(dialled)](Worker& worker) mutable {
        worker.serveMetricsApi(std::move(end));
      });
    };
    metrics_api::addEndpoint(all, config_.servesMetricsApi ? serve : metrics_api::Accept());
    for (const auto& part : {joins_.routes(startup_.stockAgentSettings, ha_.advertiser().servers()),
                             ha_.routes(), admin::routes(control)}) {
      all.insert(all.end(), part.begin(), part.end());
    }
    all.push_back(etcd_.route());
    all.push_back(fleet::historyRoute(fleet_.histories(), dispatcher_.loop()));
    return all;
  }

  void followHealth() {
    background_.spawnEssential("checks the API servers' health", pool_->watchHealth());
    const auto isReady = [this] { return dispatcher_.checkReady() && pool_->checkHealthy(); };
    background_.spawnEssential(
        "tells the other servers of this one's health",
        ha_.advertiser().followHealth(isReady, std::bind_front(&Server::sendClientsOn, this)));
  }

  Task<> load() {
    std::optional<routing::ClusterRoutes> routes;
    Latch hasMetOthers;
    TaskSet meeting;
    if (api_) {
      co_await joins_.loadClaimsOnDisk();
      co_await pool_->untilHealthy();
      co_await noteDatastoreIsCluster(Layout(config_.dataDir));
      background_.spawn(readiness_.confirmRights(*api_, config_));
      meeting.spawnEssential("meets the other servers", meetOthers(hasMetOthers));
      routes.emplace(*api_, dispatcher_.sharedDirectory(), config_.program,
                     std::bind_front(&join::RecordReconciler::onNode, &joins_.nodes().reconciler));
    }
    co_await joins_.loadRecords();
    // No worker may serve the API by an empty key ring.
    co_await workers_.untilAll([](Worker& worker) -> Task<> {
      worker.judge().keys().markLoaded();
      co_return;
    });
    dispatcher_.markRecordsLoaded();
    if (api_) {
      background_.spawnEssential("keeps the role for node proxy",
                                 gateway::keepKubeletClientRole(*api_));
    }
    co_await joins_.loadTokens();
    if (routes) co_await routes->load();
    if (ssh_) co_await ssh_->untilListed();
    co_await joins_.nodes().diskClaims.moveAll();
    if (api_) co_await hasMetOthers.wait();
    // Or one worker might say that the server is ready, and the next that it is not.
    co_await workers_.untilAll(&Worker::untilApiServerAnswers);
    if (config_.servesMetricsApi) startMetricsApi();
    if (api_) startOfflineGrace();
    dispatcher_.markReady();
    log::info("ready, with {} node records", joins_.records().all().size());
    ha_.announceReady();
    co_await joins_.run();
  }

  void startOfflineGrace() {
    offlineGrace_.emplace(*api_, config_.offlineGrace, [this](const std::string& node) {
      const store::SharedRecord record = join::unlessVacant(joins_.records().find(node));
      return record && record->state != store::NodeState::Admitted;
    });
    background_.spawnEssential("gives pods their offline grace", offlineGrace_->run());
  }

  void startMetricsApi() {
    workers_.tellFirst(&Worker::startMetricsApi);
    const auto bundle = [this] { return credentials_.authorities().server.bundlePem(); };
    background_.spawnEssential("keeps the metrics API registered",
                               metrics_api::keepRegistered(*api_, bundle, secretsChanged_));
  }

  Task<> meetOthers(Latch& done) {
    co_await ha_.meetOthers();
    done.open();
    co_await forever();
  }

  void spreadRecord(const std::string& name, const store::SharedRecord& record) {
    if (offlineGrace_) offlineGrace_->noteRecordOf(name);
    if (!join::unlessVacant(record)) fleet_.histories().forget(name);
    workers_.tellAll([name, record](Worker& worker) { worker.judge().keys().set(name, record); });
  }

  void followCredentials() {
    const auto useContexts = [this](const OwnContexts& contexts) {
      ha_.mesh().useContext(contexts.linking);
      workers_.tellAll(
          [serving = contexts.serving](Worker& worker) { worker.useServing(serving); });
    };
    const auto useTrust = [this](const auth::ClientTrust& trust) {
      workers_.tellAll([trust](Worker& worker) { worker.judge().useTrust(trust); });
    };
    const auto useAccess = [this](const gateway::UpstreamAccess& access) {
      pool_->useAccess(access);
      workers_.tellAll([access](Worker& worker) { worker.useAccess(access); });
    };
    const auto useSecrets = [this] {
      workers_.tellAll([passwords = credentials_.secrets().passwords](Worker& worker) {
        worker.usePasswords(passwords);
      });
      joins_.useSecrets();
      secretsChanged_.notify();
      ha_.advertiser().useAuthorities(credentials_.authorities().server.bundle(),
                                      credentials_.authorities().client.bundle());
      if (podNetwork_) podNetwork_->useKey(credentials_.authorities().client.credential().key);
    };
    useContexts(credentials_.credentials().contexts.value());
    useSecrets();
    credentials_.start({useContexts, useTrust, useAccess, useSecrets});
  }

  Task<metrics::Report> gatherMetrics() {
    metrics::Report report = co_await workers_.report();
    if (pool_) pool_->reportTraffic(report);
    if (feeds_) feeds_->report(report);
    credentials_.credentials().report(report);
    startup_.gateway.report(report);
    ha_.mesh().report(report);
    dispatcher_.resumer().report(report);
    pki::Expiries expiries = credentials_.expiries();
    joins_.addExpiry(expiries);
    gateway::reportExpiries(report, expiries);
    report.gauge({"postern_tunnels", "Nodes that have a tunnel."}, {},
                 dispatcher_.registry().connectedNodes());
    report.gauge({"postern_konnectivity_agents", "Konnectivity agents that are connected."}, {},
                 dispatcher_.directory().konnectivity.all().size());
    if (ssh_) ssh_->report(report);
    if (podNetwork_) podNetwork_->report(report);
    metrics::reportProcess(report);
    co_return report;
  }

  void sendClientsOn(bool on) {
    workers_.tellAll([on](Worker& worker) { worker.drain().sendClientsOn(on); });
  }

  Task<> untilLeftAlone() {
    co_await ha_.advertiser().untilTunnelsReplaced();
    // A worker that was idle may take a stream while another is waited for.
    const auto wasBusy = std::make_shared<std::atomic<bool>>(true);
    while (wasBusy->exchange(false)) {
      co_await workers_.untilAll([wasBusy](Worker& worker) {
        if (worker.drain().hasStreams()) *wasBusy = true;
        return worker.drain().untilNoStreams();
      });
    }
  }

  Task<> untilEveryDrain(Task<> (gateway::filters::Drain::*step)()) {
    return workers_.untilAll([step](Worker& worker) { return (worker.drain().*step)(); });
  }

  const Config& config_;
  Startup startup_;
  WorkerThreads threads_;  // Before all that has a helper pool, whose answers go to their loops.
  Network network_;
  CredentialManager credentials_;
  // The control loop's own way to the API servers. All three are null with no Kubernetes.
  std::unique_ptr<gateway::Pool> pool_;
  std::unique_ptr<kube::Api> api_;
  std::unique_ptr<gateway::shared_watches::Feeds> feeds_;
  routing::DialDispatcher dispatcher_;
  std::optional<api_cache::OfflineGrace> offlineGrace_;
  JoinServices joins_;
  HaServices ha_;
  FleetServices fleet_;
  std::unique_ptr<podnet::Hub> podNetwork_;  // Null if there is none.
  admin::Etcd etcd_;
  std::unique_ptr<routing::SshConnector> ssh_;  // Null if SSH is not used.
  Readiness readiness_;
  RoutedNodes nodes_;
  WorkerGroup workers_;
  Signal secretsChanged_;
  TaskSet background_;
};

}  // namespace

Task<Result<>> run(Config config, Announce announce) {
  CO_TRY(co_await joinCluster(config));
  CO_TRY_ASSIGN(Startup startup, Startup::prepare(config));
  log::info("Postern {} listens on {}", POSTERN_VERSION, startup.port->address().text());
  Listening listening{startup.joinCommand, startup.joinCommandWithToken};
  Server server(config, std::move(startup));
  listening.accept = std::bind_front(&WorkerGroup::accept, &server.workers());
  co_await server.start();
  // Whoever sees the announcement may stop the server at once.
  TaskSet stopping;
  stopping.spawn(untilInterrupted());
  announce(listening);
  co_await stopping.untilEmpty();
  log::info("stopping");
  stopping.spawn(untilInterrupted());
  co_await race(stopping.untilEmpty(), server.drain());
  co_await server.stop();
  co_return {};
}

}  // namespace postern::server
