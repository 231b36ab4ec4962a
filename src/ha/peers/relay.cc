#include "ha/peers/relay.h"

#include <utility>

#include "auth/router.h"
#include "kube/status.h"
#include "tunnel/native/protocol.h"

namespace postern::peers {
namespace {

// The holder failed, and not the target, so another holder may do.
Error notRelayed(const Error& error) {
  return error.as(Fault::Unavailable).with(Side::Proxy).with(Retry::Safe);
}

Task<tunnel::DialResult> relayThrough(http::Client& holder, HostPort target,
                                      tunnel::StreamTag tag) {
  http::Headers headers{{auth::kRelayHeader, "1"}};
  tunnel::native::addTag(headers, tag);
  const std::string authority = target.text();
  auto response = co_await holder.attempt({"CONNECT", authority, {}, headers}, nullptr,
                                          http::Client::Connection::Shared);
  if (!response) {
    const Error& error = response.error();
    co_return fail(error.retry == Retry::Safe ? notRelayed(error) : error.as(Fault::Broken));
  }
  if (response->switched) co_return std::move(response->switched);
  const auto body = co_await http::readBody(response->body, http::kSmallMessage);
  const Error refusal = kube::errorIn(*response, body.value_or(""));
  // It judged this server's certificate when the connection was opened.
  if (refusal.fault == Fault::Unauthenticated) holder.replaceEndpoint(holder.endpoint());
  // A holder answers 503 for a tunnel that it has lost, and 401 is about this server's credentials.
  const bool isHoldersOwn =
      refusal.fault == Fault::Unavailable || refusal.fault == Fault::Unauthenticated;
  co_return fail(isHoldersOwn ? notRelayed(refusal) : refusal);
}

}  // namespace

Relay::Relay(Network& network, http::Endpoint endpoint)
    : network_(network), endpoint_(std::move(endpoint)) {}

Task<tunnel::DialResult> Relay::dial(HostPort target, tunnel::StreamTag tag) {
  CO_TRY_ASSIGN(const Connections own, ofThisLoop());
  co_return co_await race(relayThrough(*own.client, std::move(target), std::move(tag)),
                          failAt(*own.nextLoss));
}

Task<Result<http::Response>> Relay::send(http::Request request) {
  CO_TRY_ASSIGN(const Connections own, ofThisLoop());
  auto response = co_await own.client->send(std::move(request));
  // It judged this server's certificate when the connection was opened.
  if (response && response->status == 401) own.client->replaceEndpoint(own.client->endpoint());
  co_return response;
}

Task<tunnel::DialResult> Relay::failAt(Loss& loss) {
  co_await loss.happened.wait();
  co_return fail(Fault::Broken, "{}", loss.why);
}

Result<Relay::Connections> Relay::ofThisLoop() {
  const std::scoped_lock lock(mutex_);
  if (isClosed_) return fail(notRelayed({Fault::Unavailable, "the link to it has been closed"}));
  Connections& own = byLoop_[&Loop::current()];
  if (!own.client) {
    own.client = std::make_shared<http::Client>(network_, endpoint_);
  } else if (own.version != version_) {
    own.client->replaceEndpoint(endpoint_);
  }
  own.version = version_;
  own.nextLoss = nextLoss_;
  return own;
}

void Relay::useContext(const tls::Context& context) {
  const std::scoped_lock lock(mutex_);
  endpoint_.tls = context;
  ++version_;
}

void Relay::noteLoss(std::string why) {
  const std::scoped_lock lock(mutex_);
  ++version_;
  const std::shared_ptr<Loss> loss = std::exchange(nextLoss_, std::make_shared<Loss>());
  loss->why = std::move(why);
  loss->happened.open();
}

void Relay::close() {
  const std::scoped_lock lock(mutex_);
  isClosed_ = true;
  for (auto& [loop, connections] : byLoop_) {
    loop->post([gone = std::move(connections.client)] {});
  }
  byLoop_.clear();
}

}  // namespace postern::peers
