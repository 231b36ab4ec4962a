#include "agent/black_hole.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/log.h"
#include "net/http/http1_client.h"
#include "nodes/join/protocol.h"

namespace postern::agent {
namespace {

// For the least MTU that IPv6 allows, and the least that IPv4 hosts must take.
constexpr std::array<uint16_t, 2> kSmallSegments{1200, 536};
constexpr Duration kBetweenLinkChecks = 20s;

enum class Echo : uint8_t { Returned, StalledOutbound, StalledInbound };

// Nothing is verified, so nothing secret is sent.
Task<Result<Echo>> sendLargePing(std::unique_ptr<Stream> stream, const Url& url) {
  CO_TRY_ASSIGN(tls::Context unverified, tls::Context::forClient(std::nullopt));
  CO_TRY_ASSIGN(auto secured,
                co_await tls::Connection::connect(std::move(stream), std::move(unverified),
                                                  url.authority.host, "http/1.1"));
  http::Request request{.target = url.path + "/ping", .authority = url.authority.text()};
  request.headers.add(join::kPaddingHeader, std::string(join::kLargestPadding, 'x'));
  CO_TRY(co_await http::exchangeHttp1(std::move(secured), std::move(request)));
  co_return Echo::Returned;
}

Task<Result<Echo>> untilStalled(const Stream& stream, Duration patience) {
  co_await sleepFor(patience);
  co_return stream.hasUndelivered() ? Echo::StalledOutbound : Echo::StalledInbound;
}

Task<Result<Echo>> tryLink(Network& network, const Server& server, uint16_t segment,
                           Duration patience) {
  CO_TRY_ASSIGN(auto stream,
                co_await withTimeout(
                    patience, "the dial",
                    http::dialThrough(network, server.proxy, server.url.authority, segment)));
  const Stream& watched = *stream;  // It lives for as long as the ping has not ended.
  co_return co_await race(sendLargePing(std::move(stream), server.url),
                          untilStalled(watched, patience));
}

}  // namespace

std::string BlackHole::describe() const {
  return fmt::format(
      "the link drops large packets from {} (an MTU black hole); TCP segments of {} bytes pass",
      isTowardsServer ? "the node to the server" : "the server to the node", segment);
}

Task<bool> isOnLoopback(Network& network, Server server) {
  const auto addresses = co_await network.resolve(server.proxy.value_or(server.url).authority.host);
  co_return addresses&& std::ranges::all_of(*addresses, &Ip::isLoopback);
}

Task<Result<std::optional<BlackHole>>> findBlackHole(Network& network, Server server,
                                                     Duration patience) {
  CO_TRY_ASSIGN(const Echo first, co_await tryLink(network, server, 0, patience));
  if (first == Echo::Returned) co_return std::nullopt;
  for (const uint16_t segment : kSmallSegments) {
    CO_TRY_ASSIGN(const Echo small, co_await tryLink(network, server, segment, patience));
    if (small != Echo::Returned) continue;
    // Or else the link was only down for a moment.
    CO_TRY_ASSIGN(const Echo again, co_await tryLink(network, server, 0, patience));
    if (again == Echo::Returned) co_return std::nullopt;
    co_return BlackHole{again == Echo::StalledOutbound, segment};
  }
  co_return fail(Fault::Timeout, "the server does not answer, whatever the size of the packets");
}

void BlackHoleWatch::check(Server server) {
  wanted_ = std::move(server);
  if (checking_.size() == 0) checking_.spawn(checkWhileWanted());
}

Task<> BlackHoleWatch::checkWhileWanted() {
  while (const auto server = std::exchange(wanted_, std::nullopt)) {
    if (co_await isOnLoopback(network_, *server)) continue;
    if (const auto hole = co_await findBlackHole(network_, *server)) {
      const uint16_t before = found_ ? found_->segment : 0;
      found_ = *hole;
      network_.limitSegments(found_ ? found_->segment : 0);
      if (found_ && found_->segment != before) {
        log::warning("{}, so the agent now uses those", found_->describe());
        discovered_.notify();
      }
    }
    co_await sleepFor(Backoff(kBetweenLinkChecks, kBetweenLinkChecks).next());
  }
}

Task<Error> BlackHoleWatch::untilFound() {
  co_await discovered_.wait();
  co_return Error{Fault::Broken, "it is opened anew with smaller packets"};
}

}  // namespace postern::agent
