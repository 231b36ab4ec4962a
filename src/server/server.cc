#include "server/server.h"

#include "base/log.h"
#include "gateway/cluster_objects.h"
#include "io/cross_loop.h"
#include "io/workers.h"
#include "server/front.h"
#include "tunnel/cluster_routes.h"

namespace postern::server {
namespace {

std::unique_ptr<kube::Api> apiOf(Network& network, const Startup& startup) {
  if (!startup.cluster) return nullptr;
  return std::make_unique<kube::Api>(network, startup.cluster->endpoint, startup.cluster->token);
}

class Server {
 public:
  Server(const Config& config, Startup startup)
      : config_(config),
        startup_(std::move(startup)),
        workers_(config.threads),
        api_(apiOf(network_, startup_)),
        switchboard_(startup_.policy, network_),
        records_(
            api_ ? store::openSecrets(*api_, config.program) : std::move(startup_.localRecords),
            std::bind_front(&Server::spreadRecord, this)),
        registrar_(records_, switchboard_.table(), api_.get(), startup_.issuer) {
    while (fronts_.size() < workers_.size()) {
      fronts_.push_back(std::make_unique<Front>(
          startup_, config.program, network_, admin::Subjects{records_, registrar_, switchboard_}));
    }
  }

  void start() {
    background_.spawn(load());
    background_.spawn(acceptFrom(*startup_.port, &Front::servePort));
    background_.spawn(acceptFrom(*startup_.egressSocket, &Front::serveEgressSocket));
  }

  Task<> stop() {
    background_.cancelAll();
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
  Task<> acceptFrom(Listener& listener, Task<> (Front::*serve)(Descriptor)) {
    for (size_t next = 0;; next = (next + 1) % fronts_.size()) {
      Descriptor accepted = co_await listener.accept();
      workers_.spawn(next,
                     [front = fronts_[next].get(), serve, fd = std::move(accepted)]() mutable {
                       return (front->*serve)(std::move(fd));
                     });
    }
  }

  Task<> load() {
    std::optional<tunnel::ClusterRoutes> routes;
    if (api_) {
      co_await untilApiServerAnswers();
      routes.emplace(*api_, switchboard_.table(), config_.program,
                     [this](const std::string& node) { background_.spawn(release(node)); });
    }
    co_await records_.load();
    onEveryFront([](Front& front) { front.keys().markLoaded(); });
    switchboard_.markRecordsLoaded();
    if (api_) background_.spawn(gateway::keepClusterObjects(*api_, advertisedAddress()));
    if (routes) co_await routes->load();
    switchboard_.markReady();
    log::info("ready, with {} node records", records_.all().size());
    co_await forever();
  }

  [[nodiscard]] std::optional<HostPort> advertisedAddress() const {
    if (!config_.advertiseAddress) return std::nullopt;
    const uint16_t port = config_.advertisePort;
    return HostPort{config_.advertiseAddress->text(),
                    port != 0 ? port : startup_.port->address().port};
  }

  Task<> untilApiServerAnswers() {
    Backoff backoff(200ms, 1s);
    for (std::string lastComplaint;; co_await sleepFor(backoff.next())) {
      const auto ready = co_await api_->exists("/readyz");
      if (ready) co_return;
      // A server that is starting lists every check, and few lines are alike.
      const bool starting = ready.error().fault == Fault::Internal;
      const std::string complaint = starting ? "its /readyz fails" : ready.error().message;
      if (complaint != std::exchange(lastComplaint, complaint)) {
        log::info("waiting for the API server: {}", complaint);
      }
    }
  }

  // Deleting a Node frees its name, and ends the keys that Postern issued to it.
  Task<> release(std::string node) {
    const store::SharedRecord record = records_.find(node);
    for (Backoff backoff(1s, 30s); record && records_.find(node) == record;) {
      const auto released = co_await records_.release(node);
      if (released) co_return;
      log::warning("removing the record of deleted node {}: {}", node, released.error().message);
      co_await sleepFor(backoff.next());
    }
  }

  void spreadRecord(const std::string& name, const store::SharedRecord& record) {
    switchboard_.table().setRecord(name, record);
    if (!record) switchboard_.registry().forget(name);
    onEveryFront([name, record](Front& front) { front.keys().set(name, record); });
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

  const Config& config_;
  Startup startup_;
  Workers workers_;
  Network network_;
  std::unique_ptr<kube::Api> api_;
  tunnel::Switchboard switchboard_;
  store::Records records_;
  join::Registrar registrar_;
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
