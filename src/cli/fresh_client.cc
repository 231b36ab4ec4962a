#include "cli/fresh_client.h"

#include "base/log.h"

namespace postern::cli {
namespace {

constexpr Duration kTimeForReload = 5s;
// The server gives up a connection on which 1,000 streams were reset in a short time, and that
// fails the requests on their way. Any stream of `forward` or `doctor` may end in a reset.
constexpr size_t kRequestsOnAConnection = 500;

std::string certificatesOf(const kube::Kubeconfig& config) {
  return pki::toPem(config.authorities) +
         (config.credential ? pki::toPem(config.credential->chain) : "");
}

}  // namespace

Task<Result<http::Response>> FreshClient::send(http::Request request) {
  if (loader_ && reloading_.size() == 0 && Clock::now() - loaded_ >= 1s) {
    loaded_ = Clock::now();
    reloading_.spawn(reload());
  }
  // A plugin that hangs must not hold up requests whose credential may still be good.
  const Duration patience = loaded_ + kTimeForReload - Clock::now();
  if (reloading_.size() > 0 && patience > 0s)
    co_await race(reloading_.untilEmpty(), sleepFor(patience));
  co_return co_await sendAsIs(std::move(request));
}

Task<Result<http::Response>> FreshClient::sendAsIs(http::Request request) {
  if (!current_.token.empty()) request.headers.add("authorization", "Bearer " + current_.token);
  if (++requests_ % kRequestsOnAConnection == 0) client_.replaceEndpoint(client_.endpoint());
  return client_.send(std::move(request));
}

Task<> FreshClient::reload() {
  const Result<> adopted = adopt(co_await disk_.run(loader_));
  loaded_ = Clock::now();
  if (!lastFailure_.isNew(adopted)) co_return;
  log::warning("cannot reload the kubeconfig; the last good one stays in use: {}",
               lastFailure_.cause());
}

Result<> FreshClient::adopt(const Result<kube::Kubeconfig>& next) {
  if (!next) return fail(next.error());
  // Its credentials are then not meant for this server.
  if (next->server.text() != current_.server.text())
    return fail(Fault::Invalid, "it now names another server");
  if (certificatesOf(*next) != certificatesOf(current_)) {
    TRY_ASSIGN(http::Endpoint endpoint, next->endpoint());
    client_.replaceEndpoint(std::move(endpoint));
  }
  current_ = *next;
  return {};
}

}  // namespace postern::cli
