#include "http/client.h"

#include "http/http1_client.h"
#include "http/http2_exchange.h"

namespace postern::http {
namespace {

// Room for 400,000 watches, where the server takes only 100 streams on each.
constexpr size_t kMostConnections = 4096;

// A server that silently stops answering loses its connections within 15 s.
constexpr Http2Limits kClientLimits{.streams = 1000,
                                    .firstWindow = 128 * 1024,
                                    .pingInterval = 5s,
                                    .silence = 15s,
                                    .idleness = 60s};

}  // namespace

Task<Result<Response>> Client::send(Request request, Connection over) {
  bool connected = false;
  co_return co_await exchange(request.head(), std::move(request.body),
                              request.isUpgrade() ? Connection::Own : over, connected);
}

Task<Result<Response>> Client::attempt(RequestHead head, std::unique_ptr<Source> body,
                                       Connection over) {
  bool connected = false;
  auto response = co_await exchange(head, std::move(body), over, connected);
  if (response || response.error().fault == Fault::Busy) co_return response;
  co_return fail(response.error().as(connected ? Fault::Broken : Fault::Unreachable));
}

Task<Result<Response>> Client::exchange(RequestHead head, std::unique_ptr<Source> body,
                                        Connection over, bool& connected) {
  std::string authority;
  std::string target;
  if (head.authority.empty()) head.authority = authority = endpoint_.url.authority.text();
  if (!endpoint_.url.path.empty() && head.method != "CONNECT") {
    head.target = target = endpoint_.url.path + std::string(head.target);
  }
  if (over == Connection::Own) {
    CO_TRY_ASSIGN(Link link, co_await connectTo(network_, endpoint_, "http/1.1"));
    connected = true;
    co_return co_await exchangeHttp1(std::move(link.stream), Request::of(head, std::move(body)));
  }
  Http2Session* session = sessionWithRoom();
  if (session == nullptr) {
    CO_TRY_ASSIGN(session, co_await makeRoom());
  }
  connected = true;
  co_return co_await exchangeHttp2(*session, head, std::move(body));
}

void Client::replaceEndpoint(Endpoint endpoint) {
  endpoint_ = std::move(endpoint);
  for (Http2Session& session : sessions_) session.retire();
}

Http2Session* Client::sessionWithRoom() {
  const auto found = std::ranges::find_if(sessions_, &Http2Session::canOpen);
  if (found == sessions_.end()) return nullptr;
  // To the front, so that the next request need not pass those that watches have filled.
  sessions_.splice(sessions_.begin(), sessions_, found);
  return &*found;
}

Task<Result<Http2Session*>> Client::makeRoom() {
  // Others who waited for the same connection may fill it first, but not for ever.
  for (size_t tries = 0; tries < kMostConnections && sessions_.size() < kMostConnections; ++tries) {
    if (!connecting_) connections_.spawn(runConnection());
    if (connecting_) co_await connected_.wait();
    if (Http2Session* session = sessionWithRoom()) co_return session;
    if (connectFailure_) co_return fail(*connectFailure_);
  }
  co_return fail(Fault::Busy, "no connection to {} takes another request", endpoint_.url.text());
}

Task<> Client::runConnection() {
  connecting_ = true;
  const tls::Context used = endpoint_.tls;
  auto link = co_await connectTo(network_, endpoint_, "h2");
  if (link && link->stream->protocol() != "h2") {
    link = fail(Fault::Unreachable, "{} does not speak HTTP/2", endpoint_.url.text());
  }
  connecting_ = false;
  connectFailure_ = link ? std::nullopt : std::optional(link.error());
  connected_.notify();
  if (!link || used.get() != endpoint_.tls.get()) co_return;
  const auto session = sessions_.emplace(sessions_.end(), std::move(link->stream), kClientLimits);
  co_await session->run();
  sessions_.erase(session);
}

}  // namespace postern::http
