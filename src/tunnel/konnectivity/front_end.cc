#include "tunnel/konnectivity/front_end.h"

#include "async/concurrency.h"
#include "base/text.h"
#include "net/relay.h"
#include "net/send_queue.h"
#include "tunnel/konnectivity/packet.h"

namespace postern::tunnel::konnectivity {
namespace {

constexpr int64_t kOnlyStream = 1;
constexpr Duration kTimeToAsk = 30s;

// The API server's side of one dial. The call has HTTP/2's flow control to itself, so that is this
// stream's too.
class ProxyCall final : public Stream {
 public:
  explicit ProxyCall(Stream& call) : call_(call), sendQueue_(call) {}

  Task<Result<>> serve(const DialFunction& dial) { return race(converse(dial), sendPackets()); }

  Task<Result<Bytes>> read() override {
    while (!closed_) {
      const auto packet = co_await Unless(closing_, nextPacket());
      if (!packet) continue;
      CO_TRY_ASSIGN(const Packet whole, *packet);
      if (whole.type == Packet::Type::Data && !whole.data.empty()) co_return Bytes(whole.data);
      if (whole.type == Packet::Type::DialRequest) {
        answerDial(whole.random, "this call carries a dial already");
      }
      if (endsCall(whole)) {
        hasInputEnded_ = true;
        close({});
      }
      if (sendQueue_.isFlooded()) co_return fail(Fault::Invalid, "the replies are not being read");
    }
    if (hasInputEnded_) co_return Bytes();
    co_return fail(Fault::Broken, "the call cannot half-close, and the caller had not finished");
  }

  Task<Result<>> write(Bytes bytes) override {
    while (!bytes.empty()) {
      if (sendQueue_.isFull()) co_await sendQueue_.nextRound();
      if (closed_) co_return fail(Fault::Broken, "connection closed by peer");
      const std::string_view piece = bytes.view().substr(0, SendQueue::kLargestPiece);
      Packet{.type = Packet::Type::Data, .stream = kOnlyStream, .data = piece}.appendTo(
          sendQueue_.forData());
      bytes.consume(piece.size());
    }
    co_return {};
  }

  Task<Result<>> closeWrite() override {
    close({});
    co_return {};
  }

  Task<Error> untilUnwritable() override { return race(call_.untilUnwritable(), untilClosed()); }

 private:
  static bool endsCall(const Packet& packet) {
    return packet.type == Packet::Type::CloseRequest || packet.type == Packet::Type::DialCancel;
  }

  Task<Result<>> sendPackets() { co_return fail(co_await sendQueue_.run()); }

  Task<Result<>> converse(const DialFunction& dial) {
    CO_TRY_ASSIGN(const Packet request,
                  co_await withTimeout(kTimeToAsk, "waiting for a dial", nextPacket()));
    if (request.type != Packet::Type::DialRequest) {
      co_return fail(Fault::Invalid, "the call does not begin with a dial");
    }
    const int64_t random = request.random;
    const auto target = request.protocol == "tcp" ? HostPort::parse(request.address)
                                                  : fail(Fault::Invalid, "only tcp can be dialled");
    DialResult stream;
    if (target) stream = co_await race(dial(*target), untilCancelled());
    if (!target || !stream) {
      answerDial(random, printable((target ? stream.error() : target.error()).message));
    } else {
      answerDial(random, {});
      const Result<> relayed = co_await relay(*this, **stream);
      stream->reset();
      close(relayed ? "" : printable(relayed.error().message));
    }
    co_await sendQueue_.flush();
    co_return {};
  }

  Task<DialResult> untilCancelled() {
    CO_TRY_ASSIGN(const Packet packet, co_await nextPacket());
    co_return fail(Fault::Broken, "{}",
                   endsCall(packet) ? "the dial was cancelled" : "a packet came during the dial");
  }

  // The end of the call's input counts as a request to close.
  Task<Result<Packet>> nextPacket() {
    for (;;) {
      CO_TRY_ASSIGN(const auto packet, reader_.next());
      if (packet) co_return *packet;
      CO_TRY_ASSIGN(Bytes input, co_await call_.read());
      if (input.empty()) co_return Packet{Packet::Type::CloseRequest};
      reader_.feed(std::move(input));
    }
  }

  void answerDial(int64_t random, std::string_view error) {
    Packet{.type = Packet::Type::DialResponse,
           .stream = error.empty() ? kOnlyStream : 0,
           .random = random,
           .error = error}
        .appendTo(sendQueue_.forControl());
  }

  void close(std::string_view error) {
    if (std::exchange(closed_, true)) return;
    Packet{.type = Packet::Type::CloseResponse, .stream = kOnlyStream, .error = error}.appendTo(
        sendQueue_.forControl());
    closing_.notify();
  }

  Task<Error> untilClosed() {
    while (!closed_) co_await closing_.wait();
    co_return Error{Fault::Broken, "connection closed by peer"};
  }

  Stream& call_;
  SendQueue sendQueue_;
  PacketReader reader_;
  bool closed_ = false;
  bool hasInputEnded_ = false;
  Signal closing_;
};

Task<http::Headers> carryProxyCall(const DialFunction& dial, Stream& call) {
  ProxyCall proxy(call);
  co_return trailersFor(co_await proxy.serve(dial));
}

}  // namespace

Result<http::Response> serveProxyCall(const http::Request& request, DialFunction dial) {
  if (request.path() != kProxyPath) {
    return fail(Fault::NotFound, "over HTTP/2, this socket serves only {}", kProxyPath);
  }
  return acceptCall(request, {std::bind_front(carryProxyCall, std::move(dial))});
}

}  // namespace postern::tunnel::konnectivity
