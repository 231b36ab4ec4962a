#include "tunnel/native/resumable.h"

#include "async/concurrency.h"
#include "base/scope_exit.h"

namespace postern::tunnel::native {

struct Resumables::Connection {
  Connection(Resumables& itsOwner, std::string itsId, std::unique_ptr<Stream> itsTarget)
      : owner(itsOwner), id(std::move(itsId)), target(std::move(itsTarget)) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { owner.connections_.erase(id); }

  Resumables& owner;
  std::string id;
  std::unique_ptr<Stream> target;
  unsigned newestLeg = 0;
  unsigned writingLeg = 0;
  bool isReading = false;
  bool hasInputEnded = false;
  bool isOutputClosed = false;
  bool isBroken = false;
  Signal changed;
  Signal readEnded;
};

class Resumables::Leg final : public Stream {
 public:
  explicit Leg(std::shared_ptr<Connection> connection)
      : shared_(std::move(connection)), number_(shared_->newestLeg) {}
  Leg(const Leg&) = delete;
  Leg& operator=(const Leg&) = delete;
  ~Leg() override {
    if (isClosed_) return;
    shared_->isBroken = true;
    shared_->changed.notify();
  }

  Task<Result<Bytes>> read() override {
    Connection& shared = *shared_;
    while (!shared.isBroken) {
      if (number_ != shared.newestLeg || shared.hasInputEnded) co_return Bytes();
      if (shared.isReading) {
        co_await shared.readEnded.wait();
        continue;
      }
      shared.isReading = true;
      const ScopeExit done([&] {
        shared.isReading = false;
        shared.readEnded.notify();
      });
      auto bytes = co_await Unless(shared.changed, shared.target->read());
      if (!bytes) continue;
      shared.hasInputEnded = *bytes && (*bytes)->empty();
      shared.isBroken = shared.isBroken || !*bytes;
      co_return *std::move(bytes);
    }
    co_return fail(broken());
  }

  Task<Result<>> write(Bytes bytes) override {
    if (!hasTurn()) CO_TRY(co_await untilTurn());
    if (shared_->isOutputClosed) co_return fail(broken());
    co_return co_await shared_->target->write(std::move(bytes));
  }

  Task<Result<>> closeWrite() override {
    CO_TRY(co_await untilTurn());
    if (number_ == shared_->newestLeg && !std::exchange(shared_->isOutputClosed, true)) {
      CO_TRY(co_await shared_->target->closeWrite());
    }
    isClosed_ = true;
    ++shared_->writingLeg;
    shared_->changed.notify();
    co_return {};
  }

  Task<Error> untilUnwritable() override {
    while (!shared_->isBroken) {
      if (shared_->isOutputClosed) {
        co_await shared_->changed.wait();
        continue;
      }
      const auto why = co_await Unless(shared_->changed, shared_->target->untilUnwritable());
      if (why && !shared_->isOutputClosed) co_return *why;
    }
    co_return broken();
  }

  [[nodiscard]] bool hasUndelivered() const override { return shared_->target->hasUndelivered(); }

 private:
  static Error broken() { return {Fault::Broken, "the stream was reset"}; }

  [[nodiscard]] bool hasTurn() const { return shared_->writingLeg == number_; }

  Task<Result<>> untilTurn() {
    while (!hasTurn() && !shared_->isBroken) co_await shared_->changed.wait();
    if (shared_->isBroken) co_return fail(broken());
    co_return {};
  }

  std::shared_ptr<Connection> shared_;
  unsigned number_;
  bool isClosed_ = false;
};

DialResult Resumables::begin(const std::string& id, std::unique_ptr<Stream> target) {
  if (connections_.contains(id)) return fail(Fault::Invalid, "another stream has that id");
  auto connection = std::make_shared<Connection>(*this, id, std::move(target));
  connections_[id] = connection;
  return std::make_unique<Leg>(std::move(connection));
}

DialResult Resumables::resume(const std::string& id) {
  const auto found = connections_.find(id);
  if (found == connections_.end()) return fail(Fault::NotFound, "this agent has no such stream");
  auto connection = found->second.lock();
  ++connection->newestLeg;
  connection->changed.notify();
  return std::make_unique<Leg>(std::move(connection));
}

}  // namespace postern::tunnel::native
