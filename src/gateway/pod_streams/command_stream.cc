#include "gateway/pod_streams/command_stream.h"

#include <optional>
#include <string>
#include <utility>

#include "async/concurrency.h"
#include "base/json.h"
#include "base/scope_exit.h"
#include "base/text.h"
#include "net/http/websocket.h"

namespace postern::gateway::pod_streams {
namespace {

// After so long a pause, no hop holds any output.
constexpr Duration kOutputPause = 1s;
// For a client that has been sent everything, and does not close.
constexpr Duration kTimeForClientToClose = 5min;

std::string failureStatus(const Error& why) {
  return json::serialize(json::Object{
      {"metadata", json::Object()},
      {"status", "Failure"},
      {"message", "the command's output and exit status are incomplete: " + printable(why.message)},
      {"reason", "InternalError"},
      {"code", 500}});
}

class CommandStream final : public Stream {
  using Kind = FrameSplitter::Kind;
  using Opcode = http::websocket::Opcode;
  using Role = http::websocket::Role;

 public:
  CommandStream(std::unique_ptr<Stream> upstream, Framing framing,
                std::unique_ptr<EgressDials::Candidates> dials)
      : upstream_(std::move(upstream)), framing_(framing), dials_(std::move(dials)) {}

  Task<Result<Bytes>> read() override {
    while (!hasEnded_) {
      if (hasPongToSend()) co_return std::move(pong_);
      if (!piece_) piece_ = output_.next();
      if (piece_) {
        Result<> whole;
        if (isDoubtfulSuccess(*piece_)) whole = co_await dials_->checkWhole();
        co_return vet(std::exchange(piece_, std::nullopt).value(), whole);
      }
      if (auto more = co_await Unless(pongReady_, readUpstream())) {
        if (*more && !(*more)->empty()) {
          output_.feed(**std::move(more));
          continue;
        }
        hasEnded_ = true;
        ended_.open();
        co_return finish(*more ? Error{Fault::Broken, "the connection closed early"}
                               : more->error());
      }
    }
    co_return Bytes();
  }

  // A failure is left for read() to find, behind the output that the client is still owed.
  Task<Result<>> write(Bytes bytes) override {
    input_.feed(std::move(bytes));
    while (auto piece = input_.next()) {
      if (piece->kind == Kind::Close) hasClientLeft_ = true;
      if (piece->kind == Kind::Ping) {
        const bool isFlowing = isOutputFlowing();
        if (isFlowing || framing_ == Framing::WebSocket) {
          pong_ = answerToPing(framing_, Bytes(piece->bytes.view()));
          pongReady_.notify();
        }
        if (isFlowing) continue;
        keepFromIdling(piece->bytes);
      }
      std::ignore = co_await upstream_->write(std::move(piece->bytes));
    }
    co_return {};
  }

  Task<Result<>> closeWrite() override {
    std::ignore = co_await upstream_->write(input_.takeUnfinished());
    std::ignore = co_await upstream_->closeWrite();
    co_return {};
  }

  Task<Error> untilUnwritable() override {
    co_await ended_.wait();
    co_await sleepFor(kTimeForClientToClose);
    co_return Error{Fault::Broken, "connection closed by peer"};
  }

  [[nodiscard]] bool hasUndelivered() const override { return upstream_->hasUndelivered(); }

 private:
  Task<Result<Bytes>> readUpstream() {
    waitingSince_ = Clock::now();
    const ScopeExit done([this] {
      if (dials_) dials_->noteWaitSince(*waitingSince_);
      waitingSince_.reset();
    });
    co_return co_await upstream_->read();
  }

  [[nodiscard]] bool isOutputFlowing() const {
    return !waitingSince_ || Clock::now() - lastOutput_ < kOutputPause;
  }

  [[nodiscard]] bool hasPongToSend() const {
    return !pong_.empty() && output_.isBetweenFrames() && !hasClose_;
  }

  // A container runtime ends an idle stream. It counts SPDY's pings, but of a WebSocket only
  // messages, and it ignores an empty one.
  void keepFromIdling(Bytes& ping) const {
    if (framing_ != Framing::WebSocket || !input_.isBetweenMessages()) return;
    http::websocket::appendFrame(ping, Role::Client, Opcode::Binary, {});
  }

  [[nodiscard]] bool isDoubtfulSuccess(const FrameSplitter::Piece& piece) const {
    return dials_ && piece.kind == Kind::Status && !hasStatus_ && output_.isBetweenMessages() &&
           piece.bytes.view().contains(R"("status":"Success")");
  }

  Bytes vet(FrameSplitter::Piece piece, const Result<>& whole) {
    lastOutput_ = Clock::now();
    // The API server sends a message with nothing but its channel before it dials.
    constexpr size_t kEmptyMessage = 3;
    if (dials_ && piece.bytes.view().starts_with('\x82') && piece.bytes.size() > kEmptyMessage) {
      dials_->stopCollecting();
    }
    if (piece.kind == Kind::Status) hasStatus_ = true;
    if (!whole) return statusFrame(framing_, failureStatus(whole.error()));
    if (piece.kind != Kind::Close) return std::move(piece.bytes);
    hasClose_ = true;
    Bytes last = missingStatus({Fault::Broken, "the connection closed early"});
    last.append(piece.bytes.view());
    return last;
  }

  Bytes missingStatus(const Error& why) {
    if (hasClientLeft_ || !output_.isBetweenMessages() || std::exchange(hasStatus_, true))
      return {};
    return statusFrame(framing_, failureStatus(why));
  }

  // Even after a cut the connection ends in order, since a reset could overtake the status.
  Result<Bytes> finish(const Error& why) {
    if (hasClose_) return Bytes();
    if (!output_.isBetweenMessages()) return fail(why);
    Bytes last = missingStatus(why);
    if (framing_ == Framing::WebSocket && hasStatus_) {
      constexpr std::string_view kNormalClosure = "\x03\xe8";
      http::websocket::appendFrame(last, Role::Server, Opcode::Close, kNormalClosure);
    }
    return last;
  }

  std::unique_ptr<Stream> upstream_;
  Framing framing_;
  std::unique_ptr<EgressDials::Candidates> dials_;

  FrameSplitter output_{framing_};
  std::optional<FrameSplitter::Piece> piece_;  // Kept here, since a read may be cancelled.
  std::optional<Clock::time_point> waitingSince_;
  Clock::time_point lastOutput_;
  bool hasStatus_ = false;
  bool hasClose_ = false;
  bool hasEnded_ = false;
  Latch ended_;

  FrameSplitter input_{framing_};
  bool hasClientLeft_ = false;
  Bytes pong_;  // Only the last ping needs an answer.
  Signal pongReady_;
};

}  // namespace

std::unique_ptr<Stream> wrapCommandStream(std::unique_ptr<Stream> upstream, Framing framing,
                                          std::unique_ptr<EgressDials::Candidates> dials) {
  return std::make_unique<CommandStream>(std::move(upstream), framing, std::move(dials));
}

}  // namespace postern::gateway::pod_streams
