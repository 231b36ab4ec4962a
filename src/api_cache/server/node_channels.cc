#include "api_cache/server/node_channels.h"

#include <optional>
#include <utility>

#include "api_cache/delta.h"
#include "api_cache/objects.h"
#include "async/concurrency.h"
#include "base/text.h"
#include "kube/status.h"
#include "net/http/http2_exchange.h"

namespace postern::api_cache {
namespace {

constexpr std::string_view kKubeProxyUser = "system:kube-proxy";
// A kubelet renews its Lease more often.
constexpr Duration kLongestHold = 15s;
constexpr size_t kLargestBookmark = 256;

// A bookmark is in no hurry, so it waits to share a packet with the next answer.
class ThriftyWatch final : public Source {
 public:
  ThriftyWatch(std::unique_ptr<Source> events, Signal& answered)
      : events_(std::move(events)), answered_(answered) {}

  Task<Result<Bytes>> read() override {
    if (held_.empty()) {
      CO_TRY_ASSIGN(held_, co_await events_->read());
    }
    const std::string_view text = held_.view();
    if (text.size() <= kLargestBookmark && text.contains("BOOKMARK") &&
        !text.contains("initial-events-end")) {
      const auto more = co_await Unless(answered_, withTimeout(kLongestHold, "", events_->read()));
      if (more && *more) held_.append((*more)->view());
      if (more && !*more && more->error().fault != Fault::Timeout) co_return fail(more->error());
    }
    co_return std::exchange(held_, {});
  }

 private:
  std::unique_ptr<Source> events_;
  Signal& answered_;
  Bytes held_;
};

// The gateway's parts of a response refer to its peer.
struct KeepsCaller final : http::SendObserver {
  ~KeepsCaller() override {
    if (inner) inner->delivered = delivered;
  }

  std::shared_ptr<const void> caller;
  std::unique_ptr<http::SendObserver> inner;
};

}  // namespace

Task<> NodeChannels::serveCompressed(Stream& stream, Mode mode) {
  const Flush flush;
  return serveConnection(compressedChannel(stream, End::Server, mode, flush), flush);
}

Task<> NodeChannels::servePrivate(Stream& stream) {
  const Flush flush;
  return serveConnection(privateChannel(stream, flush), flush);
}

Task<> NodeChannels::serveConnection(std::unique_ptr<Stream> connection, Flush flush) {
  const http::Handler handler = std::bind_front(&NodeChannels::answer, this, std::move(flush));
  co_await http::serveHttp2(std::move(connection), handler,
                            {.http2 = kChannelLimits, .outlastsClient = false});
}

Task<http::Response> NodeChannels::answer(Flush flush, http::Request& request) {
  // Only the agent itself may, and not a pod whose request it passes on.
  const bool stores = request.method == "PUT" && request.path().starts_with(kCallersPath) &&
                      !request.headers.has(kCallerHeader);
  auto response = co_await (stores ? storeCaller(request) : forward(request));
  answered_.notify();
  if (!response) response = kube::statusResponse(response.error());
  flush.after(response->body);
  co_return *std::move(response);
}

// A certificate needs no proof of its key here: the kubelet's could have it renewed anyway.
Task<Result<http::Response>> NodeChannels::storeCaller(http::Request& request) {
  const auto number = parseNumber<uint64_t>(request.path().substr(kCallersPath.size()));
  CO_TRY_ASSIGN(const std::string body, co_await http::readBody(request.body, kLargestCredentials));
  if (!number) co_return fail(Fault::Invalid, "a caller needs a number");
  const auto caller = std::make_shared<Caller>(auth::Peer{
      .address = kubelet_.address, .balancer = kubelet_.balancer, .share = kubelet_.share});
  if (request.headers.get("content-type") == "application/x-pem-file") {
    CO_TRY_ASSIGN(const pki::Chain chain, pki::parseChain(body));
    gateway_.identify(caller->peer, chain);
    const auth::ClientCertificate* shown = caller->peer.certificate();
    if (shown == nullptr || shown->user != kKubeProxyUser ||
        shown->issuedTo != kubelet_.certificate()->kubeletOf()) {
      co_return fail(Fault::Unauthenticated,
                     "that is not the certificate of this node's kube-proxy");
    }
  } else if (http::isSafeHeaderValue(body)) {
    caller->authorization = body;
  } else {
    co_return fail(Fault::Invalid, "the credentials do not fit a header");
  }
  callers_[*number] = caller;
  if (callers_.size() > kCallersKept) callers_.erase(callers_.begin());
  co_return http::Response{.status = 204};
}

Task<Result<http::Response>> NodeChannels::forward(http::Request& request) {
  std::shared_ptr<const Caller> caller;
  if (request.headers.has(kCallerHeader)) {
    const auto found =
        callers_.find(parseNumber<uint64_t>(request.headers.get(kCallerHeader)).value_or(0));
    if (found == callers_.end()) co_return fail(Fault::Busy, "the node has too many callers");
    caller = found->second;
    if (!caller->authorization.empty()) request.headers.set("authorization", caller->authorization);
  }
  const std::string held(request.headers.get(kDeltaHeader));
  request.headers.remove(kCallerHeader);
  request.headers.remove(kDeltaHeader);
  const auto info = kube::RequestInfo::parse(request.method, request.target);

  http::Response response = co_await gateway_.serve(caller ? caller->peer : kubelet_, request);
  response.lastOnConnection = false;  // It is the hello that sends an agent on.
  if (caller) {
    auto keeps = std::make_unique<KeepsCaller>();
    keeps->caller = std::move(caller);
    keeps->inner = std::move(response.sendObserver);
    response.sendObserver = std::move(keeps);
  }
  if (!info || response.status != 200 || !response.body) co_return response;
  if (info->verb == "watch")
    response.body = std::make_unique<ThriftyWatch>(std::move(response.body), answered_);
  if (info->verb == "list" && !held.empty() && !response.headers.has("content-encoding") &&
      encodingOf(response.headers.get("content-type")) == Encoding::Protobuf) {
    CO_TRY_ASSIGN(response.body, asDelta(std::move(response.body), held));
    response.headers.remove("content-length");
    response.headers.add(kDeltaHeader, "1");
  }
  co_return response;
}

}  // namespace postern::api_cache
