#include "net/http/client.h"

#include "net/http/http1_client.h"
#include "net/http/http2_exchange.h"

namespace postern::http {
namespace {

// Room for 2,000,000 watches, where the server takes only 100 streams on each.
constexpr size_t kMostConnections = 20'480;

// A server that silently stops answering loses its connections within 15 s.
constexpr Http2Limits kClientLimits{.streams = 1000,
                                    .firstWindow = 128 * 1024,
                                    .pingInterval = 5s,
                                    .silence = 15s,
                                    .idleness = 60s};

// A large head would hold up the connection's other streams, and a server may end the whole
// connection for one that is past its limit.
bool suitsSharing(const RequestHead& head) {
  return head.target.size() + head.authority.size() + head.headers.bytesHeld() <= kSmallMessage;
}

}  // namespace

Task<Result<Response>> Client::send(Request request, Connection over) {
  co_return co_await exchange(request.head(), std::move(request.body),
                              request.isUpgrade() ? Connection::Own : over);
}

Task<Result<Response>> Client::attempt(RequestHead head, std::unique_ptr<Source> body,
                                       Connection over) {
  auto response = co_await exchange(head, std::move(body), over);
  if (response || response.error().fault == Fault::Busy) co_return response;
  const Error& error = response.error();
  co_return fail(error.as(error.retry == Retry::Safe ? Fault::Unreachable : Fault::Broken));
}

Task<Result<Response>> Client::exchange(RequestHead head, std::unique_ptr<Source> body,
                                        Connection over) {
  std::string authority;
  std::string target;
  if (head.authority.empty()) head.authority = authority = endpoint_.url.authority.text();
  if (!endpoint_.url.path.empty() && head.method != "CONNECT") {
    head.target = target = endpoint_.url.path + std::string(head.target);
  }
  if (!suitsSharing(head)) over = Connection::Own;
  Http2Session* session = over == Connection::Shared ? sessionWithRoom() : nullptr;
  if (session == nullptr && over == Connection::Shared && !http1_) {
    const auto room = co_await makeRoom();
    if (!room) co_return fail(room.error().with(Retry::Safe));
    session = *room;
  }
  if (session == nullptr) {
    co_return co_await exchangeInHttp1(Request::of(head, std::move(body)), over);
  }
  co_return co_await exchangeHttp2(*session, head, std::move(body));
}

Task<Result<Response>> Client::exchangeInHttp1(Request request, Connection over) {
  const bool takesTurns = over == Connection::Shared;
  std::unique_ptr<Stream> stream = takesTurns ? http1_->take() : nullptr;
  std::weak_ptr<IdleConnections> idle = takesTurns ? http1_ : nullptr;
  if (!stream) {
    auto link = co_await connectTo(network_, endpoint_, "http/1.1");
    if (!link) {
      http1_.reset();  // What answers there next may be another program.
      co_return fail(link.error().with(Retry::Safe));
    }
    stream = std::move(link->stream);
  }
  co_return co_await exchangeHttp1(std::move(stream), std::move(request), std::move(idle));
}

void Client::replaceEndpoint(Endpoint endpoint) {
  endpoint_ = std::move(endpoint);
  http1_.reset();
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
    if (http1_) co_return nullptr;
    if (connectFailure_) co_return fail(*connectFailure_);
  }
  co_return fail(Fault::Busy, "no connection to {} takes another request", endpoint_.url.text());
}

Task<> Client::runConnection() {
  connecting_ = true;
  const tls::Context used = endpoint_.tls;
  auto link = co_await connectTo(network_, endpoint_, "h2,http/1.1");
  connecting_ = false;
  connectFailure_ = link ? std::nullopt : std::optional(link.error());
  connected_.notify();
  if (!link || used.get() != endpoint_.tls.get()) co_return;
  if (link->stream->protocol() != "h2") {
    http1_ = std::make_shared<IdleConnections>();
    http1_->put(std::move(link->stream));
    co_return;
  }
  const auto session = sessions_.emplace(sessions_.end(), std::move(link->stream), kClientLimits);
  co_await session->run();
  sessions_.erase(session);
}

}  // namespace postern::http
