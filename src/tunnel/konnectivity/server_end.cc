#include "tunnel/konnectivity/server_end.h"

#include "base/scope_exit.h"
#include "base/text.h"

namespace postern::tunnel::konnectivity {

ServerEnd::~ServerEnd() {
  for (const auto& [random, dial] : dials_) {
    dial->outcome = fail(Fault::Unreachable, "its tunnel ended during the dial");
    dial->answered.notify();
  }
}

Task<DialResult> ServerEnd::dial(HostPort target) {
  CO_TRY(checkRoom(dials_.size()));
  const int64_t random = ++lastRandom_;
  Dial dial;
  dials_[random] = &dial;
  // With no outcome, this object is still there.
  const ScopeExit cancel([&] {
    if (dial.outcome) return;
    dials_.erase(random);
    Packet{.type = Packet::Type::DialCancel, .random = random}.appendTo(sendQueue().forControl());
  });
  Packet{.random = random, .protocol = "tcp", .address = target.text()}.appendTo(
      sendQueue().forControl());
  co_await dial.answered.wait();
  co_return std::move(dial.outcome).value();
}

Result<> ServerEnd::receive(Bytes input) {
  reader_.feed(std::move(input));
  for (;;) {
    TRY_ASSIGN(const auto packet, reader_.next());
    if (!packet) return {};
    TRY(onPacket(*packet));
  }
}

Result<> ServerEnd::onPacket(const Packet& packet) {
  switch (packet.type) {
    case Packet::Type::DialResponse: return onDialResponse(packet);
    case Packet::Type::Data:
      if (!has(packet.stream) && !closing_.contains(packet.stream)) requestClose(packet.stream);
      deliver(packet.stream, packet.data);
      break;
    case Packet::Type::CloseResponse:
      noteClose(packet.stream, packet.error.empty()
                                   ? Result<>()
                                   : fail(Fault::Broken, "{}", printable(packet.error, 200)));
      break;
    case Packet::Type::Drain:
      if (onDrain_) std::exchange(onDrain_, nullptr)();
      break;
    default: break;
  }
  return {};
}

Result<> ServerEnd::onDialResponse(const Packet& packet) {
  const bool connected = packet.error.empty();
  if (connected && has(packet.stream)) {
    return fail(Fault::Invalid, "the agent opened stream {} twice", packet.stream);
  }
  const auto waiting = dials_.extract(packet.random);
  if (waiting.empty()) {
    if (connected) requestClose(packet.stream);
    return {};
  }
  // Opened here, since its data may be in the next packet.
  waiting.mapped()->outcome = connected ? DialResult(open(packet.stream))
                                        : fail(Fault::Unreachable, "{}", printable(packet.error));
  waiting.mapped()->answered.notify();
  return {};
}

void ServerEnd::sendData(int64_t id, std::string_view data) {
  lastData_ = Clock::now();
  Packet{.type = Packet::Type::Data, .stream = id, .data = data}.appendTo(sendQueue().forData());
}

// A stock agent drops what it has not yet written to the target when it is asked to close.
void ServerEnd::sendClose(int64_t id, std::string_view failure) {
  const Duration wait = lastData_ + kTimeToWriteOut - Clock::now();
  if (!failure.empty() || wait <= 0s || closers_.size() >= kMostStreams) return requestClose(id);
  closing_.insert(id);
  closers_.spawn(closeAfter(wait, id));
}

Task<> ServerEnd::closeAfter(Duration wait, int64_t id) {
  co_await sleepFor(wait);
  closing_.erase(id);
  requestClose(id);
}

void ServerEnd::requestClose(int64_t id) {
  Packet{.type = Packet::Type::CloseRequest, .stream = id}.appendTo(sendQueue().forControl());
}

}  // namespace postern::tunnel::konnectivity
