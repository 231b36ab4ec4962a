#include "tunnel/ssh/session.h"

#include <utility>

#include "base/log.h"
#include "net/http/http1_client.h"
#include "tunnel/ssh/known_hosts.h"

namespace postern::tunnel::ssh {

Session::Session(const Settings& settings, const ClientKey& key, Network& network, HelperPool& disk,
                 std::string node, HostPort address)
    : settings_(settings),
      key_(key),
      network_(network),
      disk_(disk),
      node_(std::move(node)),
      address_(std::move(address)) {}

Session::~Session() {
  if (tunnel_) tunnel_->detach();
}

Task<Result<std::shared_ptr<Tunnel>>> Session::open() {
  std::string_view stage;
  auto opened = co_await withTimeout(settings_.timeout, "it", connect(stage));
  if (!opened) co_return opened.error().within("{}", stage);
  connection_ = *std::move(opened);
  tunnel_ = std::make_shared<Tunnel>(*connection_, address_);
  co_return tunnel_;
}

Task<Error> Session::run() {
  const Error why = co_await race(connection_->run(settings_.keepalive), watchHealth());
  connection_->hangUp(why.message);
  co_return why;
}

Task<Result<std::unique_ptr<Connection>>> Session::connect(std::string_view& stage) {
  stage = "host key";
  auto load = [file = settings_.knownHostsFile, address = address_] {
    return KnownHost::load(file, address);
  };
  CO_TRY_ASSIGN(const KnownHost known, co_await disk_.run(std::move(load)));

  stage = "dial";
  CO_TRY_ASSIGN(const auto socket, co_await network_.dial(address_));

  stage = "SSH handshake";
  auto connection =
      std::make_unique<Connection>(socket->release(), settings_.user, known.algorithms());
  CO_TRY_ASSIGN(const std::string hostKey, co_await connection->shakeHands());

  stage = "host key";
  if (const Result<> checked = known.check(hostKey); !checked) {
    if (checked.error().fault != Fault::NotFound || !settings_.trustsOnFirstUse) CO_TRY(checked);
    auto trust = [file = settings_.knownHostsFile, address = address_, hostKey] {
      return KnownHost::trustFirstKey(file, address, hostKey);
    };
    CO_TRY(co_await disk_.run(std::move(trust)));
    log::warning("node {}: trusting the first key of {}, {}", node_, address_.text(),
                 fingerprintOf(hostKey));
  }

  stage = "login";
  CO_TRY(co_await connection->logIn(key_));
  co_return connection;
}

Task<Error> Session::watchHealth() {
  if (!settings_.healthUrl) co_await forever();
  for (;; co_await sleepFor(settings_.keepalive)) {
    const Result<> healthy =
        co_await withTimeout(settings_.timeout, "the health check", fetchHealthUrl());
    if (!healthy && healthy.error().fault == Fault::Timeout) co_return healthy.error();
    if (!healthy && !tunnel_->isAiling) {
      log::warning("node {}: the health check failed: {}", node_, healthy.error().message);
    }
    tunnel_->isAiling = !healthy;
  }
}

Task<Result<>> Session::fetchHealthUrl() {
  const Url& url = settings_.healthUrl.value();
  CO_TRY_ASSIGN(auto stream, co_await connection_->dial(url.authority));
  http::Request request{.target = url.path.empty() ? "/" : url.path,
                        .authority = url.authority.text(),
                        .headers = {{"connection", "close"}}};
  CO_TRY_ASSIGN(const http::Response response,
                co_await http::exchangeHttp1(std::move(stream), std::move(request)));
  if (response.status / 100 == 2) co_return {};
  co_return fail(Fault::Unavailable, "{} answered {}", url.text(), response.status);
}

}  // namespace postern::tunnel::ssh
