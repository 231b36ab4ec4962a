#include "podnet/node/lan/links.h"

#include <openssl/ssl.h>

#include <utility>

#include "base/log.h"
#include "base/scope_exit.h"
#include "net/tls/connection.h"
#include "podnet/node/lan/beacon.h"

namespace postern::podnet::lan {
namespace {

constexpr std::string_view kLinkProtocol = "postern-lan/1";
// An end says that it is ready with this many zeros. They fill even a jumbo frame, so a wire that
// drops large packets gets no link, rather than one that stalls again and again.
constexpr size_t kSizeOfReady = 16'384;

constexpr Duration kTimeToSendBeacon = 3s;
constexpr Duration kTimeToMeet = 10s;
constexpr Duration kBetweenLinkChecks = 250ms;

Task<Result<>> runBounded(PreAuthLimiter& limiter, Ip address, Duration limit,
                          Task<Result<>> task) {
  UnauthenticatedConnection counted(limiter, address);
  auto giveWay = then<Result<>>(counted.untilEvicted(), fail(Fault::Busy, "too many are calling"));
  co_return co_await race(withTimeout(limit, "it", std::move(task)), std::move(giveWay));
}

// Takes so many bytes as `sizeOf` says, given those that have come, and puts the rest back.
Task<Result<std::string>> takeStartOf(std::unique_ptr<Stream>& stream,
                                      size_t (*sizeOf)(std::string_view)) {
  std::string text;
  while (text.size() < sizeOf(text)) {
    CO_TRY_ASSIGN(const Bytes bytes, co_await stream->read());
    if (bytes.empty()) co_return fail(Fault::Broken, "connection closed by peer");
    text += bytes.view();
  }
  const size_t size = sizeOf(text);
  stream = withPrefix(Bytes(std::string_view(text).substr(size)), std::move(stream));
  co_return text.substr(0, size);
}

Task<Result<>> sayReady(Stream& stream) {
  return stream.write(Bytes(std::string(kSizeOfReady, '\0')));
}

Task<Result<>> untilReady(std::unique_ptr<Stream>& stream) {
  const auto sizeOf = [](std::string_view /*start*/) { return kSizeOfReady; };
  CO_TRY_ASSIGN(const std::string zeros, co_await takeStartOf(stream, sizeOf));
  if (zeros.find_first_not_of('\0') == std::string::npos) co_return {};
  co_return fail(Fault::Invalid, "it broke the protocol");
}

void noteUnlinked(const Ip& address, const Error& why) {
  log::debug("no link to {} on the LAN: {}", address.text(), why.message);
}

}  // namespace

void Links::Link::end(std::string_view why) {
  whyEnded = why;
  ended.open();
}

Task<Result<>> Links::Link::untilEnded() {
  co_await ended.wait();
  co_return fail(Fault::Broken, "{}", whyEnded);
}

Result<> Links::follow(const Assignment& assignment, const Identity& identity) {
  if (assignment.ranges.empty() || assignment.lanSecret.empty()) {
    close();
    return {};
  }
  const std::vector<Assignment::Vouched> before = vouched();
  neighbours_.hear(assignment.neighbours, Clock::now());
  answered_.notify();
  for (const auto& [node, link] : links_) {
    const std::vector<Cidr> ranges = neighbours_.rangesOf(link->peer.neighbour);
    if (ranges == link->ranges) continue;
    link->end(ranges.empty() ? "the server no longer vouches for it" : "its pod range changed");
  }
  hooks_.ask(neighbours_.asked());
  if (std::exchange(secret_, assignment.lanSecret) != secret_ || vouched() != before)
    hooks_.announce();
  return becomeSelf(identity);
}

// A new key is taken up only with an assignment, and every link is then made anew. So neighbours
// have it vouched for while there is a server, and do not first meet it in an outage.
Result<> Links::becomeSelf(const Identity& identity) {
  std::string key = identity.credential.chain.front().keyFingerprint();
  if (self_ && self_->key == key) return {};
  TRY_ASSIGN(tls::Context calling, tls::Context::forClient(std::nullopt, identity.credential));
  TRY_ASSIGN(tls::Context answering,
             tls::Context::forServer(identity.credential, {std::string(kLinkProtocol)}));
  for (const tls::Context* context : {&calling, &answering})
    SSL_CTX_set_min_proto_version(context->get(), TLS1_3_VERSION);
  connections_.cancelAll();
  self_ = {identity.node, std::move(key), std::move(calling), std::move(answering)};
  hooks_.announce();
  return {};
}

void Links::close() {
  connections_.cancelAll();
  self_.reset();
  neighbours_.forgetAll();
  hooks_.ask({});
}

std::string Links::beaconFrom(const Ip& ownAddress) const {
  return beaconOf(self_.value().node, ownAddress, secret_);
}

bool Links::decidesFor(const Peer& peer) const { return self_.value().node < peer.neighbour.node; }

void Links::onBeacon(std::string_view beacon, const Ip& source, const Ip& ownAddress,
                     const Dial& dial) {
  const Result<std::string> node = senderOfBeacon(beacon, source, secret_);
  if (!node || *node == self_.value().node || links_.contains(*node) ||
      !neighbours_.mayGreet(*node, source, Neighbours::Caller::ThisNode, Clock::now())) {
    return;
  }
  if (auto stream = dial()) {
    connections_.spawn(meet({source, *std::move(stream), {*node}}, beaconFrom(ownAddress)));
  } else {
    noteUnlinked(source, stream.error());
  }
}

void Links::onCall(std::unique_ptr<Stream> stream, const Ip& source) {
  connections_.spawn(answer({source, std::move(stream)}));
}

Task<> Links::answer(Peer peer) {
  const Result<> named =
      co_await runBounded(silentCallers_, peer.address, kTimeToSendBeacon, readBeacon(peer));
  if (named) {
    co_await meet(std::move(peer), std::nullopt);
  } else {
    noteUnlinked(peer.address, named.error());
  }
}

Task<Result<>> Links::readBeacon(Peer& peer) {
  std::string& node = peer.neighbour.node;
  CO_TRY_ASSIGN(const std::string beacon, co_await takeStartOf(peer.stream, sizeOfBeacon));
  CO_TRY_ASSIGN(node, senderOfBeacon(beacon, peer.address, secret_));
  if (node == self_.value().node) co_return fail(Fault::Conflict, "it has this node's name");
  if (!neighbours_.mayGreet(node, peer.address, Neighbours::Caller::Other, Clock::now()))
    co_return fail(Fault::Busy, "it calls too often, or there is no place for it");
  co_return {};
}

Task<> Links::meet(Peer peer, std::optional<std::string> ownBeacon) {
  const Result<> prepared = co_await runBounded(meetings_, peer.address, kTimeToMeet,
                                                prepare(peer, std::move(ownBeacon)));
  if (prepared) {
    co_await keepLink(peer);
  } else {
    noteUnlinked(peer.address, prepared.error());
  }
}

// The end that decides says last that it is ready, so neither sends before the other would deliver.
Task<Result<>> Links::prepare(Peer& peer, std::optional<std::string> ownBeacon) {
  CO_TRY(co_await shakeHands(peer, std::move(ownBeacon)));
  CO_TRY(neighbours_.ask(peer.neighbour, peer.address, Clock::now()));
  hooks_.ask(neighbours_.asked());
  CO_TRY(co_await checkVouched(peer));
  if (!decidesFor(peer)) CO_TRY(co_await sayReady(*peer.stream));
  CO_TRY(co_await untilReady(peer.stream));
  if (decidesFor(peer) && links_.contains(peer.neighbour.node))
    co_return fail(Fault::Conflict, "there is one already");
  // The server may have changed its mind meanwhile.
  co_return co_await checkVouched(peer);
}

Task<Result<>> Links::shakeHands(Peer& peer, std::optional<std::string> ownBeacon) {
  std::unique_ptr<tls::Connection> secured;
  if (ownBeacon) {
    CO_TRY(co_await peer.stream->write(Bytes(*ownBeacon)));
    CO_TRY_ASSIGN(secured, co_await tls::Connection::connect(
                               std::move(peer.stream), self_.value().calling, peer.address.text(),
                               std::string(kLinkProtocol)));
  } else {
    CO_TRY_ASSIGN(
        secured, co_await tls::Connection::accept(std::move(peer.stream), self_.value().answering));
  }
  if (secured->protocol() != kLinkProtocol)
    co_return fail(Fault::Invalid, "it speaks another protocol");
  const pki::Chain chain = secured->peerChain();
  if (chain.empty()) co_return fail(Fault::Unauthenticated, "it showed no certificate");
  peer.neighbour.key = chain.front().keyFingerprint();
  peer.stream = std::move(secured);
  co_return {};
}

Task<Result<>> Links::checkVouched(const Peer& peer) {
  while (neighbours_.awaitsAnswer(peer.neighbour)) co_await answered_.wait();
  if (!neighbours_.rangesOf(peer.neighbour).empty()) co_return {};
  co_return fail(Fault::Forbidden, "the server does not vouch for it as {}", peer.neighbour.node);
}

Task<> Links::keepLink(const Peer& peer) {
  const std::string& node = peer.neighbour.node;
  Link link{peer, neighbours_.rangesOf(peer.neighbour)};
  // The end that decides has given the older one up.
  if (Link* older = std::exchange(links_[node], &link)) older->end("a newer one replaces it");
  const ScopeExit leave([&] {
    const auto found = links_.find(node);
    if (found != links_.end() && found->second == &link) links_.erase(found);
  });
  if (watching_.size() == 0) watching_.spawn(watchLinks());
  // An end that only receives has no write that could go unanswered.
  peer.stream->probeWhenSilent(true);
  log::info("linked to node {} on the LAN, at {}", node, peer.address.text());
  const Result<> ended = co_await race(link.untilEnded(), carry(link));
  log::info("the LAN link to node {} has ended: {}", node,
            ended ? "connection closed by peer" : ended.error().message);
  hooks_.announce();
}

Task<Result<>> Links::carry(const Link& link) {
  Stream& stream = *link.peer.stream;
  if (decidesFor(link.peer)) CO_TRY(co_await sayReady(stream));
  co_return co_await hooks_.serve(stream, link.ranges);
}

Task<> Links::watchLinks() {
  while (!links_.empty()) {
    const Clock::time_point now = Clock::now();
    for (const auto& [node, link] : links_) {
      neighbours_.noteSeen(link->peer.neighbour, link->peer.address, now);
      // Two looks are enough: a link that is given up in error is made again in a moment.
      const bool isStalled = link->peer.stream->isStalled();
      if (std::exchange(link->wasStalled, isStalled) && isStalled) link->end("it does not answer");
    }
    co_await sleepFor(kBetweenLinkChecks);
  }
}

}  // namespace postern::podnet::lan
