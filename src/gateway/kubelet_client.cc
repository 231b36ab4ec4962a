#include "gateway/kubelet_client.h"

#include "async/concurrency.h"
#include "base/text.h"
#include "net/http/http1_client.h"
#include "net/tls/connection.h"

namespace postern::gateway {
namespace {

// Longer than Prometheus's usual interval of 60 s, and shorter than the 90 s that a kubelet waits.
constexpr Duration kLongestKeptIdle = 75s;
// As many as it has paths for metrics.
constexpr size_t kMostKeptForKubelet = 4;
constexpr size_t kMostKubeletsKept = 200'000;

}  // namespace

Task<Result<std::unique_ptr<Stream>>> KubeletClient::connect(HostPort kubelet) {
  const std::string& node = kubelet.host;
  CO_TRY_ASSIGN(Nodes::KubeletConnection dialled, co_await nodes_.dialKubelet(kubelet));
  // The API server would verify the name that it could not look up.
  const bool isProved = dialled.isAuthenticated;
  auto shaking = tls::Connection::connect(
      std::move(dialled.stream), isProved ? access_.overOwnTunnel : access_.otherwise,
      isProved || dialled.hostname.empty() ? node : dialled.hostname, "http/1.1");
  auto secured = co_await withTimeout(10s, "the TLS handshake", std::move(shaking));
  if (!secured) co_return secured.error().within("the kubelet of node {}", node);
  co_return *std::move(secured);
}

Task<Result<http::Response>> KubeletClient::scrape(std::string node, std::string path,
                                                   http::Headers headers) {
  const std::optional<uint16_t> port = nodes_.kubeletPort(node);
  if (!port) co_return fail(Fault::NotFound, "nodes \"{}\" not found", printable(node, 253));
  // A kept connection may be waiting for the agent's return.
  if (const Result<> present = checkPresent(node); !present)
    co_return fail(present.error().as(Fault::Unavailable));

  const HostPort kubelet{node, *port};
  const std::weak_ptr<http::IdleConnections> kept = keptFor(kubelet);
  std::unique_ptr<Stream> connection = kept.lock()->take();
  if (!connection) {
    CO_TRY_ASSIGN(connection, co_await connect(kubelet));
  }
  http::Request request{
      .target = std::move(path), .authority = kubelet.text(), .headers = std::move(headers)};
  auto response = co_await http::exchangeHttp1(std::move(connection), std::move(request), kept);
  if (!response) co_return response.error().within("the kubelet of node {}", node);
  if (response->status == 200) co_return response;
  const auto words = co_await http::readBody(response->body, http::kSmallMessage);
  co_return fail(Fault::Unreachable, "the kubelet of node {} answered {}: {}", node,
                 response->status, printable(trim(words.value_or("")), 200));
}

// A kubelet judges a connection's certificate at each request, and the old one may soon be refused.
void KubeletClient::useAccess(const KubeletAccess& access) {
  access_ = access;
  closeIdle();
}

void KubeletClient::closeIdle() { kept_ = noConnections(); }

KubeletClient::KeptConnections KubeletClient::noConnections() {
  // Each connection ends by itself, in order, before this forgets it.
  return {kMostKubeletsKept, 2 * kLongestKeptIdle};
}

std::shared_ptr<http::IdleConnections> KubeletClient::keptFor(const HostPort& kubelet) {
  const auto* found = kept_.find(kubelet.text(), Clock::now());
  auto kept = found != nullptr
                  ? *found
                  : std::make_shared<http::IdleConnections>(kMostKeptForKubelet, kLongestKeptIdle);
  kept_.put(kubelet.text(), kept, Clock::now());
  return kept;
}

}  // namespace postern::gateway
