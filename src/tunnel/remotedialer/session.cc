#include "tunnel/remotedialer/session.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"

namespace postern::tunnel::remotedialer {
namespace {

using http::websocket::Opcode;

// Stock peers count only pings and pongs as signs of life, and v0.2 waits 10 s for one.
constexpr Duration kPingInterval = 5s;
constexpr size_t kMostPings = 256;
// A Connect may still be on its way when the client lists its streams.
constexpr Duration kTooYoungToSync = 10s;
constexpr size_t kLargestControlMessage = size_t{256} * 1024;
constexpr size_t kLongestError = 100;  // Stock peers read no more.

}  // namespace

Session::Session(Stream& link, http::websocket::Role role, std::string peer, Duration linger)
    : Multiplexer(link, std::move(peer), linger), role_(role), batcher_(link) {}

Task<Error> Session::run() {
  shutDown(co_await race(Multiplexer::run(), watchPeer()));
  co_return ending();
}

Task<Error> Session::watchPeer() {
  for (auto now = Clock::now(); now - lastHeard_ < kLongestSilence; now = Clock::now()) {
    ping({});
    co_await sleepFor(std::min(kPingInterval, lastHeard_ + kLongestSilence - now + 10ms));
  }
  co_return Error{Fault::Timeout, "the peer was silent for " + formatDuration(kLongestSilence)};
}

void Session::ping(Ping ping) {
  if (pings_.size() >= kMostPings + streamCount()) pings_.erase(pings_.begin());
  ping.sent = Clock::now();
  pings_.push_back(ping);
  sendControl(Opcode::Ping, {});
}

void Session::onPong() {
  if (pings_.empty()) return;
  const Ping answered = pings_.front();
  pings_.erase(pings_.begin());
  roundTrip_ = lastHeard_ - answered.sent;
}

Result<> Session::receive(Bytes input) {
  batcher_.noteRead(input.size());
  lastHeard_ = Clock::now();
  for (;;) {
    TRY_ASSIGN(const auto piece, parser_.next(input));
    if (!piece) return {};
    TRY(onPiece(*piece));
  }
}

Result<> Session::onPiece(const http::websocket::Parser::Piece& piece) {
  switch (piece.opcode) {
    case Opcode::Binary: return onBinary(piece.bytes, piece.last);
    case Opcode::Ping: sendControl(Opcode::Pong, piece.bytes); return {};
    case Opcode::Pong: onPong(); return {};
    case Opcode::Close:
      if (piece.bytes.size() <= 2) return fail(Fault::Broken, "the peer hung up");
      return fail(Fault::Broken, "the peer hung up: {}", printable(piece.bytes.substr(2)));
    default: return fail(Fault::Invalid, "the peer sent a text message");
  }
}

Result<> Session::onBinary(std::string_view bytes, bool last) {
  if (!head_) {
    const size_t earlier = gathered_.size();
    std::string_view rest = gathered_.append(bytes.substr(0, Head::kLargest));
    TRY_ASSIGN(head_, Head::parse(rest));
    if (!head_) return last ? fail(Fault::Invalid, "a message ends within its head") : Result<>();
    bytes.remove_prefix(gathered_.size() - rest.size() - earlier);
    gathered_.clear();
  }
  if (head_->type == Type::Data) {
    deliver(head_->stream, bytes);
  } else if (head_->type != Type::Unknown) {
    if (gathered_.size() + bytes.size() > kLargestControlMessage) {
      return fail(Fault::TooLarge, "a message that is not data has more than {} bytes",
                  kLargestControlMessage);
    }
    gathered_ += bytes;
  }
  if (!last) return {};
  if (head_->type == Type::Data) return onMessage(*std::exchange(head_, std::nullopt), {});
  return onMessage(*std::exchange(head_, std::nullopt), std::exchange(gathered_, {}));
}

Result<> Session::onMessage(Head head, std::string_view payload) {
  const int64_t id = head.stream;
  switch (head.type) {
    case Type::Data:
      if (!has(id)) sendClose(id, "connection not found");
      return {};
    case Type::Connect: return onConnect(id, payload);
    case Type::Error:
      if (payload == kCleanEnd) {
        noteClose(id, {});
      } else if (const std::string why = printable(payload, 200); isLive(id)) {
        // With no dial result, this is all that anyone will learn of a failed dial.
        if (role_ == http::websocket::Role::Server) log::warning("{}: {}", peer(), why);
        noteClose(id, fail(Fault::Broken, "{}", why));
      }
      return {};
    case Type::Pause:
      if (std::ranges::count(pings_, std::optional(id), &Ping::resumed) == 0) notePause(id, true);
      return {};
    case Type::Resume: notePause(id, false); return {};
    case Type::Sync: {
      TRY_ASSIGN(const std::vector<int64_t> listed, parseSync(payload));
      for (const int64_t held : liveIds(lastHeard_ - kTooYoungToSync)) {
        if (std::ranges::binary_search(listed, held)) continue;
        abort(held, {Fault::Broken, "the peer no longer has the stream"});
      }
      return {};
    }
    case Type::Unknown: break;
  }
  return {};
}

void Session::send(Head head, std::string_view payload) {
  Bytes& out = head.type == Type::Data ? sendQueue().forData() : sendQueue().forControl();
  http::websocket::appendFrame(out, role_, Opcode::Binary, head.encode(++lastNumber_), payload);
}

void Session::sendControl(Opcode opcode, std::string_view payload) {
  http::websocket::appendFrame(sendQueue().forControl(), role_, opcode, payload);
}

void Session::sendData(int64_t id, std::string_view data) { send({id, Type::Data}, data); }

void Session::sendClose(int64_t id, std::string_view failure) {
  send({id, Type::Error}, failure.empty() ? kCleanEnd : failure.substr(0, kLongestError));
}

void Session::sendPause(int64_t id, bool paused) {
  send({id, paused ? Type::Pause : Type::Resume});
  // A stock peer forgets its own pause at our resume, so one that crosses it on the wire would
  // never be lifted. The pong marks where those end.
  if (!paused) ping({.resumed = id});
}

void Session::sendGoodbye(std::string_view reason) {
  constexpr std::string_view kGoingAway = "\x03\xe9";
  sendControl(Opcode::Close, std::string(kGoingAway) + printable(reason).substr(0, 123));
}

}  // namespace postern::tunnel::remotedialer
