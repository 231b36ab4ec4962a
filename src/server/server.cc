#include "server/server.h"

#include "async/cross_loop.h"
#include "async/worker_threads.h"
#include "base/crypto.h"
#include "base/log.h"
#include "base/text.h"
#include "gateway/cluster_objects.h"
#include "ha/peers/routes.h"
#include "ha/rotation/routes.h"
#include "nodes/join/server/record_reconciler.h"
#include "nodes/join/server/rules.h"
#include "routing/cluster_routes.h"
#include "server/credential_manager.h"
#include "server/joining.h"
#include "server/layout.h"
#include "server/peer_cuts.h"
#include "server/rbac.h"
#include "server/temporary_token.h"
#include "server/worker.h"
#include "store/deferral.h"

namespace postern::server {
namespace {

// For a balancer, and the `kubernetes` Service, to hear that the server is unready.
constexpr Duration kUsualShutdownDelay = 5s;
// For last responses to reach their clients before the connections are dropped.
constexpr Duration kTimeToClose = 1s;

std::vector<std::string> hostsIn(const pki::Subject& subject) {
  std::vector<std::string> hosts = textsOf(subject.addresses);
  hosts.insert(hosts.end(), subject.dnsNames.begin(), subject.dnsNames.end());
  return hosts;
}

class Server {
 public:
  Server(const Config& config, Startup startup)
      : config_(config),
        startup_(std::move(startup)),
        threads_(config.threads),
        credentialManager_(config, std::move(startup_.credentials), std::move(startup_.secrets)),
        controlPool_(makePool(/*logs=*/true)),
        api_(controlPool_ ? std::make_unique<kube::Api>(controlPool_->sender()) : nullptr),
        dispatcher_(startup_.policy, network_),
        passwords_(config.nodePasswordFiles, /*hasSecrets=*/api_ != nullptr),
        records_(api_ ? recordsInCluster() : std::move(startup_.localRecords),
                 std::bind_front(&Server::spreadRecord, this)),
        onDisk_(api_ ? std::make_unique<store::Records>(std::move(startup_.localRecords))
                     : nullptr),
        clock_(api_.get()),
        tokens_(
            api_ ? store::openTokenSecrets(*api_, config.program) : std::move(startup_.localTokens),
            passwords_, dispatcher_.policy(), credentialManager_.pin(), clock_),
        room_(api_.get(), config.claimLifetime),
        registrar_({records_, dispatcher_.table(), passwords_, tokens_, room_,
                    credentialManager_.issuer(), config.admission, config.claimLifetime, api_.get(),
                    onDisk_.get(), clock_}),
        reconciler_(registrar_, dispatcher_.registry(), [this] { return replicator_.hasNewest(); }),
        staticFiles_(Layout(config.dataDir).staticFolder()),
        mesh_(network_, dispatcher_, api_.get(),
              {startup_.peerAddress, startup_.advertised,
               credentialManager_.secrets().state.generation,
               rotation::digestOfTokens(credentialManager_.secrets().passwords)},
              hostsIn(credentialManager_.credentials().names.serving)),
        advertiser_(mesh_, dispatcher_.directory(), config.program),
        replicator_(credentialManager_.secrets(), credentialManager_.localCopy(), mesh_, api_.get(),
                    /*mayBeStale=*/startup_.datastore == Datastore::Cluster),
        caRotation_(replicator_, records_, dispatcher_.table()),
        etcd_(network_, config.etcd) {
    if (api_)
      encryption_ = std::make_unique<rotation::Encryption>(
          replicator_, *api_, controlPool_->senders(), Layout(config.dataDir).encryptionConfig());
    if (startup_.sshKey) {
      sshConnector_ = std::make_unique<routing::SshConnector>(
          config.ssh, *startup_.sshKey, dispatcher_.directory(), network_, api_.get());
    }
    startup_.gateway.egressDials->usePeers(askPeersForCuts(mesh_, dispatcher_.loop()));
    const auto gather = [this] {
      return runOn(threads_.loop(0), std::bind_front(&Server::gatherMetrics, this));
    };
    const Worker::Shared shared{config,
                                startup_,
                                advertiser_,
                                status_,
                                {records_, registrar_, dispatcher_},
                                gather,
                                staticFiles_,
                                sshConnector_.get(),
                                controlRoutes()};
    while (workers_.size() < threads_.size()) {
      workers_.push_back(
          std::make_unique<Worker>(shared, credentialManager_.credentials(),
                                   workers_.empty() ? controlPool_ : makePool(/*logs=*/false)));
    }
  }

  void start() {
    for (size_t i = 0; api_ && i < workers_.size(); ++i) {
      threads_.spawn(i, [pool = workers_[i]->pool()] { return pool->watchHealth(); });
    }
    followCredentials();
    background_.spawn(advertiser_.followMesh());
    if (api_) {
      const auto isReady = [this] {
        return dispatcher_.checkReady() && controlPool_->checkHealthy();
      };
      background_.spawn(
          advertiser_.followHealth(isReady, std::bind_front(&Server::sendClientsOn, this)));
    }
    background_.spawn(load());
    background_.spawn(acceptOnPort());
    egress_.spawn(acceptOnEgressSocket());
  }

  // docs/reference/servers.md has the steps.
  Task<> drain() {
    using gateway::filters::Drain;
    status_.stopping = true;
    const bool hasSuccessor = mesh_.isAnotherStaying();
    advertiser_.leave();
    if (hasSuccessor) sendClientsOn(true);
    co_await sleepFor(config_.shutdownDelay.value_or(hasSuccessor ? kUsualShutdownDelay : 0s));
    co_await race(untilLeftAlone(), sleepFor(config_.drainTimeout));
    co_await race(untilEveryDrain(&Drain::finish), sleepFor(config_.shutdownTimeout));
    egress_.cancelAll();
    startup_.egressSocket.reset();
    if (config_.drainTimeout > 0s) co_await untilEveryDrain(&Drain::cutDials);
  }

  Task<> stop() {
    background_.cancelAll();
    credentialManager_.stop();
    dispatcher_.registry().forEach([](const std::string& /*node*/, tunnel::Tunnel& one) {
      one.hangUp("the server is shutting down");
    });
    co_await race(untilEveryWorker(&Worker::close), sleepFor(kTimeToClose));
    mesh_.stop();
    if (sshConnector_) sshConnector_->stop();
    co_await threads_.stop();
    // Each holds connections of its own loop.
    for (size_t i = 0; i < workers_.size(); ++i) {
      auto destroy = [worker = std::move(workers_[i])]() mutable {
        worker.reset();
        return true;
      };
      co_await callOn(threads_.loop(i), std::move(destroy));
    }
    workers_.clear();
  }

 private:
  std::unique_ptr<store::NodeBackend> recordsInCluster() {
    return store::openSecretsOrLeases(
        *api_, config_.program,
        {std::bind_front(&CredentialManager::leaseKeys, &credentialManager_),
         std::bind_front(&join::Passwords::haveSamePassword, &passwords_)});
  }

  std::shared_ptr<gateway::Pool> makePool(bool logs) {
    const auto& upstream = credentialManager_.credentials().upstream;
    if (!upstream) return nullptr;
    return std::make_shared<gateway::Pool>(network_, startup_.apiServers, upstream->value(), logs);
  }

  std::vector<auth::Route> controlRoutes() {
    auto all = rotation::routes(
        {replicator_, caRotation_, encryption_.get(), dispatcher_, config_.program});
    std::ranges::move(peers::routes(mesh_, dispatcher_), std::back_inserter(all));
    all.push_back(cutsRoute(*startup_.gateway.egressDials));
    all.push_back(etcd_.route());
    return all;
  }

  Task<> acceptOnPort() {
    for (size_t turn = 0;; ++turn) {
      handOver(turn, &Worker::servePort, co_await startup_.port->accept());
    }
  }

  Task<> acceptOnEgressSocket() {
    for (size_t turn = 0;; ++turn) {
      handOver(turn, &Worker::serveEgressSocket, co_await startup_.egressSocket->accept());
    }
  }

  void handOver(size_t turn, Task<> (Worker::*serve)(Descriptor), Descriptor accepted) {
    const size_t index = turn % workers_.size();
    threads_.spawn(index,
                   [worker = workers_[index].get(), serve, fd = std::move(accepted)]() mutable {
                     return (worker->*serve)(std::move(fd));
                   });
  }

  Task<> load() {
    std::optional<routing::ClusterRoutes> routes;
    TaskSet meeting;
    if (api_) {
      co_await onDisk_->load();
      co_await controlPool_->untilHealthy();
      co_await noteDatastoreIsCluster(Layout(config_.dataDir));
      background_.spawn(checkRights());
      meeting.spawn(meetOtherServers());
      routes.emplace(*api_, dispatcher_.table(), config_.program,
                     std::bind_front(&join::RecordReconciler::onNode, &reconciler_));
    }
    co_await clock_.compare();
    background_.spawn(clock_.follow());
    co_await records_.load();
    onEveryWorker([](Worker& worker) { worker.keys().markLoaded(); });
    dispatcher_.markRecordsLoaded();
    if (api_) background_.spawn(gateway::keepKubeletClientRole(*api_));
    co_await tokens_.load();
    background_.spawn(tokens_.deleteExpired());
    if (routes) co_await routes->load();
    if (sshConnector_) co_await sshConnector_->untilListed();
    co_await reconciler_.moveClaimsFromDisk();
    co_await meeting.untilEmpty();
    dispatcher_.markReady();
    mesh_.editOwn([](peers::ServerState& own) { own.isReady = true; });
    log::info("ready, with {} node records", records_.all().size());
    if (api_ && startup_.advertised) background_.spawn(advertiser_.keepServiceEndpoints(*api_));
    if (encryption_) background_.spawn(encryption_->work());
    background_.spawn(room_.sweep());
    background_.spawn(replicator_.follow());
    background_.spawn(caRotation_.finishInTime());
    co_await reconciler_.run();
  }

  Task<> meetOtherServers() {
    co_await mesh_.start();
    // Or it would take tokens and certificates that the cluster has replaced.
    for (std::string complaint;; co_await sleepFor(1s)) {
      const Result<> caught = co_await replicator_.catchUp();
      if (caught) co_return;
      if (std::exchange(complaint, caught.error().message) != caught.error().message)
        log::error("not ready, as this server's secrets are out of date: {}", complaint);
    }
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

  void spreadRecord(const std::string& name, const store::SharedRecord& record) {
    dispatcher_.table().setRecord(name, join::unlessVacant(record));
    registrar_.noteRecord(name, record.get());
    if (!join::unlessVacant(record)) dispatcher_.registry().forget(name);
    if (dispatcher_.table().isRevoked(name)) {
      dispatcher_.directory().hangUpUnkeyed(name, join::revokedError(name).message);
    }
    onEveryWorker([name, record](Worker& worker) { worker.keys().set(name, record); });
  }

  void followCredentials() {
    const auto useContexts = [this](const OwnContexts& contexts) {
      mesh_.useContext(contexts.linking);
      onEveryWorker([serving = contexts.serving](Worker& worker) { worker.useServing(serving); });
    };
    const auto useTrust = [this](const auth::ClientTrust& trust) {
      onEveryWorker([trust](Worker& worker) { worker.useTrust(trust); });
    };
    const auto useAccess = [this](const gateway::UpstreamAccess& access) {
      onEveryWorker([access](Worker& worker) { worker.useAccess(access); });
    };
    const auto useSecrets = [this] {
      onEveryWorker([passwords = credentialManager_.secrets().passwords](Worker& worker) {
        worker.usePasswords(passwords);
      });
      tokens_.usePin(credentialManager_.pin());
      tokens_.usePasswords(credentialManager_.secrets().passwords);
      temporaryToken_.keepFresh(
          TemporaryToken::pathIn(Layout(config_.dataDir).root()),
          {credentialManager_.pin(), "node", credentialManager_.secrets().passwords.agent});
      advertiser_.useAuthorities(credentialManager_.authorities().server.bundle(),
                                 credentialManager_.authorities().client.bundle());
    };
    useContexts(credentialManager_.credentials().contexts.value());
    useSecrets();
    credentialManager_.start({useContexts, useTrust, useAccess, useSecrets});
  }

  void reportExpiries(metrics::Report& report) const {
    pki::Expiries all = credentialManager_.expiries();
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
    for (size_t i = 0; i < workers_.size() && workers_[i]; ++i) {
      report.add(
          co_await callOn(threads_.loop(i), std::bind_front(&Worker::report, workers_[i].get())));
    }
    credentialManager_.credentials().report(report);
    startup_.gateway.report(report);
    mesh_.report(report);
    reportExpiries(report);
    report.gauge({"postern_tunnels", "Nodes that have a tunnel."}, {},
                 dispatcher_.registry().connectedNodes());
    report.gauge({"postern_konnectivity_agents", "Konnectivity agents that are connected."}, {},
                 dispatcher_.directory().konnectivity.all().size());
    if (sshConnector_) sshConnector_->report(report);
    metrics::reportProcess(report);
    co_return report;
  }

  template <typename Change>
  void onEveryWorker(const Change& change) {
    for (size_t i = 0; i < workers_.size(); ++i) {
      if (!workers_[i]) continue;  // The server is stopping.
      if (i == 0) {
        change(*workers_[i]);
      } else {
        threads_.loop(i).post([change, worker = workers_[i].get()] { change(*worker); });
      }
    }
  }

  void sendClientsOn(bool on) {
    onEveryWorker([on](Worker& worker) { worker.drain().sendClientsOn(on); });
  }

  Task<> untilLeftAlone() {
    co_await advertiser_.untilTunnelsReplaced();
    co_await untilEveryDrain(&gateway::filters::Drain::untilNoStreams);
  }

  Task<> untilEveryDrain(Task<> (gateway::filters::Drain::*step)()) {
    return untilEveryWorker([step](Worker& worker) { return (worker.drain().*step)(); });
  }

  // Runs the step on all at once.
  Task<> untilEveryWorker(std::function<Task<>(Worker&)> step) {
    TaskSet steps;
    for (size_t i = 0; i < workers_.size(); ++i) steps.spawn(untilWorker(i, step));
    co_await steps.untilEmpty();
  }

  Task<> untilWorker(size_t index, std::function<Task<>(Worker&)> step) {
    co_await runOn(threads_.loop(index), [worker = workers_[index].get(), step] {
      return then<bool>(step(*worker), true);
    });
  }

  const Config& config_;
  Startup startup_;
  Status status_;

  WorkerThreads threads_;
  Network network_;
  CredentialManager credentialManager_;
  std::shared_ptr<gateway::Pool> controlPool_;  // The first worker's too.
  std::unique_ptr<kube::Api> api_;
  routing::DialDispatcher dispatcher_;
  join::Passwords passwords_;
  store::Records records_;
  std::unique_ptr<store::Records> onDisk_;  // With Kubernetes.
  join::ClockCheck clock_;
  join::TokenManager tokens_;
  TemporaryToken temporaryToken_;
  join::WaitingRoom room_;
  join::Registrar registrar_;
  join::RecordReconciler reconciler_;
  join::StaticFiles staticFiles_;
  peers::Mesh mesh_;
  ServerAdvertiser advertiser_;
  rotation::SecretReplicator replicator_;
  rotation::CaRotation caRotation_;
  std::unique_ptr<rotation::Encryption> encryption_;  // With Kubernetes.
  admin::Etcd etcd_;
  std::unique_ptr<routing::SshConnector> sshConnector_;
  std::vector<std::unique_ptr<Worker>> workers_;
  TaskSet background_;
  TaskSet egress_;
};

}  // namespace

Task<Result<>> run(Config config, Announce announce) {
  CO_TRY(co_await joinCluster(config));
  CO_TRY_ASSIGN(Startup startup, Startup::prepare(config));
  log::info("Postern {} listens on {}", POSTERN_VERSION, startup.port->address().text());
  const std::string command = startup.joinCommand;
  const std::string withToken = startup.joinCommandWithToken;
  Server server(config, std::move(startup));
  server.start();
  // Whoever sees the announcement may stop the server at once.
  TaskSet stopping;
  stopping.spawn(untilInterrupted());
  announce(command, withToken);
  co_await stopping.untilEmpty();
  log::info("stopping");
  stopping.spawn(untilInterrupted());
  co_await race(stopping.untilEmpty(), server.drain());
  co_await server.stop();
  co_return {};
}

}  // namespace postern::server
