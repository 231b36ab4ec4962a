#include "http/client.h"

#include "http/http1_client.h"
#include "http/http2_exchange.h"

namespace postern::http {
namespace {

constexpr size_t kMostConnections = 256;
// A server that silently stops answering loses its connections within 15 s.
constexpr Http2Limits kClientLimits{.streams = 1000,
                                    .firstWindow = 128 * 1024,
                                    .pingInterval = 5s,
                                    .silence = 15s,
                                    .idleness = 60s};

}  // namespace

Task<Result<Response>> Client::send(Request request) {
  if (request.isUpgrade()) co_return co_await sendAlone(std::move(request));
  address(request);
  CO_TRY_ASSIGN(Http2Session * session, co_await sessionWithRoom());
  co_return co_await exchangeHttp2(*session, std::move(request));
}

Task<Result<Response>> Client::sendAlone(Request request) {
  address(request);
  CO_TRY_ASSIGN(Link link, co_await connectTo(network_, endpoint_, "http/1.1"));
  co_return co_await exchangeHttp1(std::move(link.stream), std::move(request));
}

void Client::address(Request& request) const {
  if (request.authority.empty()) request.authority = endpoint_.url.authority.text();
  if (!request.isConnect()) request.target.insert(0, endpoint_.url.path);
}

Task<Result<Http2Session*>> Client::sessionWithRoom() {
  // Others who waited for the same connection may fill it first, but not for ever.
  for (size_t attempt = 0; attempt < kMostConnections; ++attempt) {
    size_t full = 0;
    for (Http2Session& session : sessions_) {
      if (session.canOpen()) co_return &session;
      // One that is ending lasts only as long as some caller's watch.
      if (!session.isEnding()) ++full;
    }
    if (full >= kMostConnections) break;
    if (!connecting_) connections_.spawn(runConnection());
    while (connecting_) co_await connected_.wait();
    if (connectFailure_) co_return fail(*connectFailure_);
  }
  co_return fail(Fault::Busy, "no connection to {} takes another request", endpoint_.url.text());
}

Task<> Client::runConnection() {
  connecting_ = true;
  auto link = co_await connectTo(network_, endpoint_, "h2");
  if (link && link->stream->protocol() != "h2") {
    link = fail(Fault::Unreachable, "{} does not speak HTTP/2", endpoint_.url.text());
  }
  connecting_ = false;
  connectFailure_ = link ? std::nullopt : std::optional(link.error());
  connected_.notify();
  if (!link) co_return;

  const auto session = sessions_.emplace(sessions_.end(), std::move(link->stream), kClientLimits);
  co_await session->run();
  sessions_.erase(session);
}

}  // namespace postern::http
