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
        workers_(config.threads),
        custodian_(config, std::move(startup_.credentials), std::move(startup_.secrets)),
        controlPool_(makePool(/*logs=*/true)),
        api_(controlPool_ ? std::make_unique<kube::Api>(controlPool_->sender()) : nullptr),
        switchboard_(startup_.policy, network_),
        passwords_(config.nodePasswordFiles, /*hasSecrets=*/api_ != nullptr),
        records_(api_ ? recordsInCluster() : std::move(startup_.localRecords),
                 std::bind_front(&Server::spreadRecord, this)),
        onDisk_(api_ ? std::make_unique<store::Records>(std::move(startup_.localRecords))
                     : nullptr),
        clock_(api_.get()),
        tokens_(
            api_ ? store::openTokenSecrets(*api_, config.program) : std::move(startup_.localTokens),
            passwords_, switchboard_.policy(), custodian_.pin(), clock_),
        room_(api_.get(), config.claimLifetime),
        registrar_({records_, switchboard_.table(), passwords_, tokens_, room_, custodian_.issuer(),
                    config.admission, config.claimLifetime, api_.get(), onDisk_.get(), clock_}),
        upkeep_(registrar_, switchboard_.registry(), [this] { return keeper_.hasNewest(); }),
        staticFiles_(Layout(config.dataDir).staticFolder()),
        mesh_(network_, switchboard_, api_.get(),
              {startup_.peerAddress, startup_.advertised, custodian_.secrets().state.generation,
               rotation::markOfTokens(custodian_.secrets().passwords)},
              hostsIn(custodian_.credentials().names.serving)),
        presence_(mesh_, switchboard_.directory(), config.program),
        keeper_(custodian_.secrets(), custodian_.shelf(), mesh_, api_.get(),
                /*mayBeStale=*/startup_.datastore == Datastore::Cluster),
        caRotation_(keeper_, records_, switchboard_.table()),
        etcd_(network_, config.etcd) {
    if (api_)
      encryption_ = std::make_unique<rotation::Encryption>(
          keeper_, *api_, controlPool_->senders(), Layout(config.dataDir).encryptionConfig());
    if (startup_.sshKey) {
      sshFleet_ = std::make_unique<routing::SshConnector>(
          config.ssh, *startup_.sshKey, switchboard_.directory(), network_, api_.get());
    }
    startup_.gateway.egressDials->usePeers(askPeersForCuts(mesh_, switchboard_.loop()));
    const auto gather = [this] {
      return runOn(workers_.loop(0), std::bind_front(&Server::gatherMetrics, this));
    };
    const Front::Shared shared{
        config, startup_,     presence_,       status_,        {records_, registrar_, switchboard_},
        gather, staticFiles_, sshFleet_.get(), controlRoutes()};
    while (fronts_.size() < workers_.size()) {
      fronts_.push_back(
          std::make_unique<Front>(shared, custodian_.credentials(),
                                  fronts_.empty() ? controlPool_ : makePool(/*logs=*/false)));
    }
  }

  void start() {
    for (size_t i = 0; api_ && i < fronts_.size(); ++i) {
      workers_.spawn(i, [pool = fronts_[i]->pool()] { return pool->watchHealth(); });
    }
    followCredentials();
    background_.spawn(presence_.followMesh());
    if (api_) {
      const auto isReady = [this] {
        return switchboard_.checkReady() && controlPool_->checkHealthy();
      };
      background_.spawn(
          presence_.followHealth(isReady, std::bind_front(&Server::sendClientsOn, this)));
    }
    background_.spawn(load());
    background_.spawn(acceptOnPort());
    egress_.spawn(acceptOnEgressSocket());
  }

  // docs/servers.md has the steps.
  Task<> drain() {
    using gateway::filters::Drain;
    status_.stopping = true;
    const bool hasSuccessor = mesh_.isAnotherStaying();
    presence_.leave();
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
    custodian_.stop();
    switchboard_.registry().forEach([](const std::string& /*node*/, tunnel::Tunnel& one) {
      one.hangUp("the server is shutting down");
    });
    co_await race(untilEveryFront(&Front::close), sleepFor(kTimeToClose));
    mesh_.stop();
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
    return store::openSecretsOrLeases(
        *api_, config_.program,
        {std::bind_front(&Custodian::leaseKeys, &custodian_),
         std::bind_front(&join::Passwords::haveSamePassword, &passwords_)});
  }

  std::shared_ptr<gateway::Pool> makePool(bool logs) {
    const auto& upstream = custodian_.credentials().upstream;
    if (!upstream) return nullptr;
    return std::make_shared<gateway::Pool>(network_, startup_.apiServers, upstream->value(), logs);
  }

  std::vector<auth::Route> controlRoutes() {
    auto all =
        rotation::routes({keeper_, caRotation_, encryption_.get(), switchboard_, config_.program});
    std::ranges::move(peers::routes(mesh_, switchboard_), std::back_inserter(all));
    all.push_back(cutsRoute(*startup_.gateway.egressDials));
    all.push_back(etcd_.route());
    return all;
  }

  Task<> acceptOnPort() {
    for (size_t turn = 0;; ++turn) {
      handOver(turn, &Front::servePort, co_await startup_.port->accept());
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
    std::optional<routing::ClusterRoutes> routes;
    TaskSet meeting;
    if (api_) {
      co_await onDisk_->load();
      co_await controlPool_->untilHealthy();
      co_await noteDatastoreIsCluster(Layout(config_.dataDir));
      background_.spawn(checkRights());
      meeting.spawn(meetOtherServers());
      routes.emplace(*api_, switchboard_.table(), config_.program,
                     std::bind_front(&join::Upkeep::onNode, &upkeep_));
    }
    co_await clock_.compare();
    background_.spawn(clock_.follow());
    co_await records_.load();
    onEveryFront([](Front& front) { front.keys().markLoaded(); });
    switchboard_.markRecordsLoaded();
    if (api_) background_.spawn(gateway::keepKubeletClientRole(*api_));
    co_await tokens_.load();
    background_.spawn(tokens_.deleteExpired());
    if (routes) co_await routes->load();
    if (sshFleet_) co_await sshFleet_->untilListed();
    co_await upkeep_.moveClaimsFromDisk();
    co_await meeting.untilEmpty();
    switchboard_.markReady();
    mesh_.editOwn([](peers::Profile& own) { own.isReady = true; });
    log::info("ready, with {} node records", records_.all().size());
    if (api_ && startup_.advertised) background_.spawn(presence_.keepServiceEndpoints(*api_));
    if (encryption_) background_.spawn(encryption_->work());
    background_.spawn(room_.sweep());
    background_.spawn(keeper_.follow());
    background_.spawn(caRotation_.finishInTime());
    co_await upkeep_.run();
  }

  Task<> meetOtherServers() {
    co_await mesh_.start();
    // Or it would take tokens and certificates that the cluster has replaced.
    for (std::string complaint;; co_await sleepFor(1s)) {
      const Result<> caught = co_await keeper_.catchUp();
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
    switchboard_.table().setRecord(name, join::unlessVacant(record));
    registrar_.noteRecord(name, record.get());
    if (!join::unlessVacant(record)) switchboard_.registry().forget(name);
    if (switchboard_.table().isRevoked(name)) {
      switchboard_.directory().hangUpUnkeyed(name, join::revokedError(name).message);
    }
    onEveryFront([name, record](Front& front) { front.keys().set(name, record); });
  }

  void followCredentials() {
    const auto useContexts = [this](const OwnContexts& contexts) {
      mesh_.useContext(contexts.linking);
      onEveryFront([serving = contexts.serving](Front& front) { front.useServing(serving); });
    };
    const auto useTrust = [this](const auth::ClientTrust& trust) {
      onEveryFront([trust](Front& front) { front.useTrust(trust); });
    };
    const auto useAccess = [this](const gateway::UpstreamAccess& access) {
      onEveryFront([access](Front& front) { front.useAccess(access); });
    };
    const auto useSecrets = [this] {
      onEveryFront([passwords = custodian_.secrets().passwords](Front& front) {
        front.usePasswords(passwords);
      });
      tokens_.usePin(custodian_.pin());
      tokens_.usePasswords(custodian_.secrets().passwords);
      temporaryToken_.keepFresh(TemporaryToken::pathIn(Layout(config_.dataDir).root()),
                                {custodian_.pin(), "node", custodian_.secrets().passwords.agent});
      presence_.useAuthorities(custodian_.authorities().server.bundle(),
                               custodian_.authorities().client.bundle());
    };
    useContexts(custodian_.credentials().contexts.value());
    useSecrets();
    custodian_.start({useContexts, useTrust, useAccess, useSecrets});
  }

  void reportExpiries(metrics::Report& report) const {
    pki::Expiries all = custodian_.expiries();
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
    custodian_.credentials().report(report);
    if (startup_.gateway.auditLog) startup_.gateway.auditLog->report(report);
    if (startup_.gateway.accessLog) startup_.gateway.accessLog->report(report);
    mesh_.report(report);
    reportExpiries(report);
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

  void sendClientsOn(bool on) {
    onEveryFront([on](Front& front) { front.drain().sendClientsOn(on); });
  }

  Task<> untilLeftAlone() {
    co_await presence_.untilTunnelsReplaced();
    co_await untilEveryDrain(&gateway::filters::Drain::untilNoStreams);
  }

  Task<> untilEveryDrain(Task<> (gateway::filters::Drain::*step)()) {
    return untilEveryFront([step](Front& front) { return (front.drain().*step)(); });
  }

  // Runs the step on all at once.
  Task<> untilEveryFront(std::function<Task<>(Front&)> step) {
    TaskSet steps;
    for (size_t i = 0; i < fronts_.size(); ++i) steps.spawn(untilFront(i, step));
    co_await steps.untilEmpty();
  }

  Task<> untilFront(size_t index, std::function<Task<>(Front&)> step) {
    co_await runOn(workers_.loop(index),
                   [front = fronts_[index].get(), step] { return then<bool>(step(*front), true); });
  }

  const Config& config_;
  Startup startup_;
  Status status_;

  Workers workers_;
  Network network_;
  Custodian custodian_;
  std::shared_ptr<gateway::Pool> controlPool_;  // The first front's too.
  std::unique_ptr<kube::Api> api_;
  routing::Switchboard switchboard_;
  join::Passwords passwords_;
  store::Records records_;
  std::unique_ptr<store::Records> onDisk_;  // With Kubernetes.
  join::ClockCheck clock_;
  join::TokenOffice tokens_;
  TemporaryToken temporaryToken_;
  join::WaitingRoom room_;
  join::Registrar registrar_;
  join::Upkeep upkeep_;
  join::StaticFiles staticFiles_;
  peers::Mesh mesh_;
  Presence presence_;
  rotation::Keeper keeper_;
  rotation::CaRotation caRotation_;
  std::unique_ptr<rotation::Encryption> encryption_;  // With Kubernetes.
  admin::Etcd etcd_;
  std::unique_ptr<routing::SshConnector> sshFleet_;
  std::vector<std::unique_ptr<Front>> fronts_;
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
