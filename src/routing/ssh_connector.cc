#include "routing/ssh_connector.h"

#include <algorithm>
#include <utility>

#include "async/cross_loop.h"
#include "base/encoding.h"
#include "base/last_failure.h"
#include "base/log.h"
#include "base/scope_exit.h"
#include "net/subprocess.h"

namespace postern::routing {
namespace {

constexpr Duration kTimeToInstall = 60s;
// A connection that lasted this long was sound, so the next attempt comes soon.
constexpr Duration kSoundConnection = 10s;

Result<> checkAge(std::string_view what, Duration age, Duration limit) {
  if (age <= limit) return {};
  return fail(Fault::Unavailable, "{} for {}", what, formatDuration(age));
}

}  // namespace

SshConnector::SshConnector(const tunnel::ssh::Settings& settings, tunnel::ssh::ClientKey key,
                           SharedDirectory& directory, const WorkerThreads& workers,
                           Network& network, kube::Api* api)
    : settings_(settings),
      key_(std::move(key)),
      directory_(directory),
      workers_(workers),
      nodesOnWorker_(workers.size()),
      network_(network) {
  if (!settings.installCommand.empty())
    background_.spawnEssential("installs the SSH key", keepKeyInstalled());
  for (const auto& [node, address] : settings.nodes) add(node, address);
  if (!settings.selector) return;
  watch_.emplace(*api, "/api/v1/nodes", "labelSelector=" + percentEncode(*settings.selector),
                 std::bind_front(&SshConnector::onNode, this));
  background_.spawnEssential("watches the SSH nodes", watch_->run());
}

Task<> SshConnector::untilListed() {
  if (watch_) co_await watch_->untilListed();
}

void SshConnector::stop() {
  background_.cancelAll();
  members_.clear();
}

void SshConnector::onNode(const kube::Watch::Change& change) {
  const std::string& name = change.key;
  if (settings_.nodes.contains(name) || name == directory_->table.policy().localNode) return;
  const kube::Node node = change.object ? kube::Node::from(*change.object, "") : kube::Node();
  const std::vector<Ip>& addresses =
      node.externalAddresses.empty() ? node.internalAddresses : node.externalAddresses;
  if (addresses.empty()) return remove(name);

  const HostPort address{addresses.front().text(), settings_.port};
  const auto member = members_.find(name);
  if (member != members_.end() && member->second.address == address) return;
  remove(name);
  add(name, address);
}

void SshConnector::add(const std::string& node, const HostPort& address) {
  directory_.write()->table.setOverSsh(node, true);
  Member& member = members_[node];
  member.address = address;
  member.keeping.spawn(keepOpen(node, address));
}

void SshConnector::remove(const std::string& node) {
  if (members_.erase(node) == 0) return;
  log::info("node {} is no longer reached by SSH at its old address", node);
  directory_.write()->table.setOverSsh(node, false);
  directory_.write()->ssh.forget(node);
}

Task<> SshConnector::keepOpen(std::string node, HostPort address) {
  const auto load = std::ranges::min_element(nodesOnWorker_);
  Loop& worker = workers_.loop(static_cast<size_t>(load - nodesOnWorker_.begin()));
  ++*load;
  const ScopeExit unload([load] { --*load; });

  LastFailure failure;
  for (Backoff backoff(500ms, 30s);; co_await sleepFor(backoff.next())) {
    const auto start = Clock::now();
    const Error why = co_await openAndRun(node, address, worker);
    // A handshake that hangs lasts long too.
    if (why.fault == Fault::Broken && Clock::now() - start > kSoundConnection) backoff.reset();
    directory_.write()->ssh.noteFailure(node,
                                        fmt::format("SSH to {}: {}", address.text(), why.message));
    if (failure.isNew(why.message) || why.fault == Fault::Broken) {
      log::warning("node {}: SSH to {}: {}", node, address.text(), why.message);
    }
  }
}

Task<Error> SshConnector::openAndRun(const std::string& node, const HostPort& address,
                                     Loop& worker) {
  auto session =
      std::make_unique<tunnel::ssh::Session>(settings_, key_, network_, disk_, node, address);
  // Posted after the cancellation of any call, so none is left with a dangling pointer.
  const ScopeExit close([&] { worker.post([gone = std::move(session)] {}); });
  const auto opened = co_await open(node, address, *session, worker);
  ++(opened ? opened_ : failed_);
  if (!opened) co_return opened.error().as(Fault::Unreachable);

  directory_.write()->ssh.add(node, *opened);
  Error why{Fault::Broken, "it was closed"};
  const ScopeExit leave([&] { directory_.write()->ssh.remove(node, **opened, why.message); });
  log::info("node {} connected by SSH to {}", node, address.text());
  why = co_await runOn(worker, [running = session.get()] { return running->run(); });
  co_return why.as(Fault::Broken);
}

Task<Result<std::shared_ptr<tunnel::Tunnel>>> SshConnector::open(const std::string& node,
                                                                 const HostPort& address,
                                                                 tunnel::ssh::Session& session,
                                                                 Loop& worker) {
  if (directory_->table.isRevoked(node))
    co_return fail(Fault::Forbidden, "dial: the node is revoked");
  // A kubelet chooses its Node's address.
  if (!settings_.nodes.contains(node)) {
    const Result<> vetted = directory_->table.policy().vetDirect(*address.ip());
    if (!vetted) co_return vetted.error().within("dial");
  }
  auto opened = co_await runOn(worker, [opening = &session] { return opening->open(); });
  if (opened && directory_->table.isRevoked(node))
    co_return fail(Fault::Forbidden, "login: the node is revoked");
  co_return opened;
}

Task<> SshConnector::keepKeyInstalled() {
  std::vector<std::string> command = settings_.installCommand;
  command.insert(command.end(), {settings_.user, key_.publicText});
  for (Backoff backoff(1s, 30s);;) {
    const Result<> installed = co_await withTimeout(kTimeToInstall, "it", runProgram(command));
    if (installed) {
      keyInstalled_ = Clock::now();
      backoff.reset();
    } else {
      log::warning("--ssh-install-command failed: {}", installed.error().message);
    }
    const Duration interval = settings_.syncInterval;
    co_await sleepFor(installed ? interval : std::min(interval, backoff.next()));
  }
}

Duration SshConnector::nodeSyncAge() const { return watch_ ? watch_->staleness() : 0s; }

Duration SshConnector::keySyncAge() const {
  return settings_.installCommand.empty() ? 0s : Clock::now() - keyInstalled_.load();
}

Result<> SshConnector::checkNodeSync() const {
  return checkAge("the SSH nodes have not been watched", nodeSyncAge(), 2 * settings_.syncInterval);
}

// Three intervals, so that one install may fail.
Result<> SshConnector::checkKeySync() const {
  return checkAge("the SSH key has not been installed", keySyncAge(), 3 * settings_.syncInterval);
}

void SshConnector::report(metrics::Report& report) const {
  report.gauge({"postern_ssh_node_sync_age_seconds", "Time since the SSH nodes were watched."}, {},
               toSeconds(nodeSyncAge()));
  report.gauge({"postern_ssh_key_sync_age_seconds", "Time since the SSH key was installed."}, {},
               toSeconds(keySyncAge()));
  report.gauge({"postern_ssh_tunnels", "SSH connections that are up."}, {},
               directory_->ssh.connectedNodes());
  constexpr metrics::Metric kOpens{"postern_ssh_opens_total", "Attempts to connect by SSH."};
  report.counter(kOpens, {{"outcome", "opened"}}, opened_);
  report.counter(kOpens, {{"outcome", "failed"}}, failed_);
}

}  // namespace postern::routing
