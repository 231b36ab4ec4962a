#include "api_cache/node/link.h"

#include <utility>

#include "base/scope_exit.h"
#include "kube/status.h"
#include "net/http/http2_exchange.h"

namespace postern::api_cache {
namespace {

constexpr std::string_view kChannelAuthority = "kubernetes.default.svc";

std::unexpected<Error> noLink() {
  return fail(Fault::Unreachable, "the node has no link to a server");
}

}  // namespace

Task<Result<http::Response>> Link::Channel::send(http::Request request) const {
  if (session == nullptr) co_return noLink();
  request.authority = kChannelAuthority;
  flush.after(request.body);
  co_return co_await http::exchangeHttp2(*session, std::move(request));
}

Task<> Link::serveCompressed(Stream& stream) {
  // The requests on a draining server's channels may finish.
  if (isUp()) lastUp_ = Clock::now();
  current_ = std::make_shared<Channels>();
  return serve(current_, &Channels::compressed,
               compressedChannel(stream, End::Agent, mode_, current_->compressed.flush));
}

Task<> Link::servePrivate(Stream& stream) {
  if (current_ && current_->secret.session == nullptr)
    co_await serve(current_, &Channels::secret, privateChannel(stream, current_->secret.flush));
}

Task<> Link::serve(std::shared_ptr<Channels> channels, Channel Channels::* place,
                   std::unique_ptr<Stream> connection) {
  http::Http2Session session(std::move(connection), kChannelLimits);
  ((*channels).*place).session = &session;
  changed_.notify();
  const ScopeExit leave([&] {
    if (channels == current_) giveUp();
    ((*channels).*place).session = nullptr;
  });
  co_await race(session.run(), then<Error>(channels->givenUp.wait(), {}));
}

void Link::giveUp() {
  if (isUp()) lastUp_ = Clock::now();
  if (current_) std::exchange(current_, nullptr)->givenUp.open();
  changed_.notify();
}

bool Link::isUp() const {
  return current_ && current_->compressed.session != nullptr &&
         (mode_ == Mode::Off || current_->secret.session != nullptr);
}

Task<Result<http::Response>> Link::send(Credentials credentials, http::Request request) {
  if (!isUp()) co_return noLink();
  const std::shared_ptr<Channels> channels = current_;
  request.headers.remove(kCallerHeader);
  if (credentials.kind != Credentials::Kind::Kubelet) {
    CO_TRY_ASSIGN(const uint64_t number, co_await numberOf(*channels, std::move(credentials)));
    request.headers.add(kCallerHeader, std::to_string(number));
  }
  const auto info = kube::RequestInfo::parse(request.method, request.target);
  const bool isPrivate = mode_ != Mode::Off && !(info && mayBeCompressed(*info));
  co_return co_await (isPrivate ? channels->secret : channels->compressed).send(std::move(request));
}

// A token crosses the link once, and never where it could be compressed. No number is used twice,
// so a late request cannot pass for another caller's.
Task<Result<uint64_t>> Link::numberOf(Channels& channels, Credentials credentials) {
  std::erase_if(channels.callers, [&](const auto& known) {
    return known.second + kCallersKept / 2 < channels.lastCaller;
  });
  if (const auto known = channels.callers.find(credentials); known != channels.callers.end())
    co_return known->second;
  const uint64_t number = ++channels.lastCaller;
  http::Request request{.method = "PUT", .target = fmt::format("{}{}", kCallersPath, number)};
  const bool isChain = credentials.kind == Credentials::Kind::KubeProxy;
  request.setBody(isChain ? "application/x-pem-file" : "text/plain", credentials.text);
  CO_TRY(
      co_await kube::bodyOfSuccess(channels.secret.send(std::move(request)), http::kSmallMessage));
  channels.callers[std::move(credentials)] = number;
  co_return number;
}

}  // namespace postern::api_cache
