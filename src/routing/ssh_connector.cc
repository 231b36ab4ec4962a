#include "routing/ssh_connector.h"

#include "base/encoding.h"
#include "base/last_failure.h"
#include "base/log.h"
#include "base/scope_exit.h"
#include "net/http/http1_client.h"
#include "net/subprocess.h"
#include "tunnel/ssh/known_hosts.h"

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
                           SharedDirectory& directory, Network& network, kube::Api* api)
    : settings_(settings), key_(std::move(key)), directory_(directory), network_(network) {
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
  LastFailure failure;
  for (Backoff backoff(500ms, 30s);; co_await sleepFor(backoff.next())) {
    const auto start = Clock::now();
    const Error why = co_await openAndRun(node, address);
    // A handshake that hangs lasts long too.
    if (why.fault == Fault::Broken && Clock::now() - start > kSoundConnection) backoff.reset();
    directory_.write()->ssh.noteFailure(node,
                                        fmt::format("SSH to {}: {}", address.text(), why.message));
    if (failure.isNew(why.message) || why.fault == Fault::Broken) {
      log::warning("node {}: SSH to {}: {}", node, address.text(), why.message);
    }
  }
}

Task<Error> SshConnector::openAndRun(const std::string& node, const HostPort& address) {
  std::string_view stage;
  auto opened = co_await withTimeout(settings_.timeout, "it", open(node, address, stage));
  ++(opened ? opened_ : failed_);
  if (!opened) co_return opened.error().as(Fault::Unreachable).within("{}", stage).error();

  tunnel::ssh::Connection& connection = **opened;
  const auto tunnel = std::make_shared<tunnel::Tunnel>(connection, address);
  directory_.write()->ssh.add(node, tunnel);
  const ScopeExit leave([&] {
    tunnel->detach();
    directory_.write()->ssh.remove(node, *tunnel, "it was closed");
  });
  log::info("node {} connected by SSH to {}", node, address.text());
  const Error why =
      co_await race(connection.run(settings_.keepalive), watchHealth(node, connection, *tunnel));
  connection.hangUp(why.message);
  co_return why.as(Fault::Broken);
}

Task<Result<std::unique_ptr<tunnel::ssh::Connection>>> SshConnector::open(const std::string& node,
                                                                          const HostPort& address,
                                                                          std::string_view& stage) {
  stage = "host key";
  const std::string& file = settings_.knownHostsFile;
  auto load = [file, address] { return tunnel::ssh::KnownHost::load(file, address); };
  CO_TRY_ASSIGN(const tunnel::ssh::KnownHost known, co_await disk_.run(std::move(load)));

  stage = "dial";
  if (directory_->table.isRevoked(node)) co_return fail(Fault::Forbidden, "the node is revoked");
  // A kubelet chooses its Node's address.
  if (!settings_.nodes.contains(node)) CO_TRY(directory_->table.policy().vetDirect(*address.ip()));
  CO_TRY_ASSIGN(const auto socket, co_await network_.dial(address));

  stage = "SSH handshake";
  auto connection = std::make_unique<tunnel::ssh::Connection>(socket->release(), settings_.user,
                                                              known.algorithms());
  CO_TRY_ASSIGN(const std::string hostKey, co_await connection->shakeHands());

  stage = "host key";
  if (const Result<> checked = known.check(hostKey); !checked) {
    if (checked.error().fault != Fault::NotFound || !settings_.trustsOnFirstUse) CO_TRY(checked);
    auto trust = [=] { return tunnel::ssh::KnownHost::trustFirstKey(file, address, hostKey); };
    CO_TRY(co_await disk_.run(std::move(trust)));
    log::warning("node {}: trusting the first key of {}, {}", node, address.text(),
                 tunnel::ssh::fingerprintOf(hostKey));
  }

  stage = "login";
  CO_TRY(co_await connection->logIn(key_));
  if (directory_->table.isRevoked(node)) co_return fail(Fault::Forbidden, "the node is revoked");
  co_return connection;
}

Task<Error> SshConnector::watchHealth(const std::string& node, tunnel::ssh::Connection& connection,
                                      tunnel::Tunnel& tunnel) {
  if (!settings_.healthUrl) co_await forever();
  for (;; co_await sleepFor(settings_.keepalive)) {
    const Result<> healthy =
        co_await withTimeout(settings_.timeout, "the health check", fetchHealthUrl(connection));
    if (!healthy && healthy.error().fault == Fault::Timeout) co_return healthy.error();
    if (!healthy && !tunnel.isAiling) {
      log::warning("node {}: the health check failed: {}", node, healthy.error().message);
    }
    tunnel.isAiling = !healthy;
  }
}

Task<Result<>> SshConnector::fetchHealthUrl(tunnel::ssh::Connection& connection) {
  const Url& url = settings_.healthUrl.value();
  CO_TRY_ASSIGN(auto stream, co_await connection.dial(url.authority));
  http::Request request{.target = url.path.empty() ? "/" : url.path,
                        .authority = url.authority.text(),
                        .headers = {{"connection", "close"}}};
  CO_TRY_ASSIGN(const http::Response response,
                co_await http::exchangeHttp1(std::move(stream), std::move(request)));
  if (response.status / 100 == 2) co_return {};
  co_return fail(Fault::Unavailable, "{} answered {}", url.text(), response.status);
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
