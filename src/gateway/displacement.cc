#include "gateway/displacement.h"

#include <optional>
#include <type_traits>
#include <utility>

#include "base/scope_exit.h"
#include "kube/status.h"

namespace postern::gateway {
namespace {

Error lostSlot() {
  return {Fault::Busy, "too many requests: this one gave way to a user who has fewer"};
}

Task<http::Response> refuseWhenOpen(Latch& displaced, CauseOfCut cause) {
  co_await displaced.wait();
  co_return kube::statusResponse(cause());
}

// A body or a stream whose reads fail once the latch is open.
template <typename Kind>
class Displaceable : public Kind {
 public:
  Displaceable(std::unique_ptr<Kind> inner, std::shared_ptr<Latch> displaced, CauseOfCut cause)
      : inner_(std::move(inner)),
        displaced_(std::move(displaced)),
        cause_(cause),
        watching_(watch()) {
    watching_.start();
  }

  Task<Result<Bytes>> read() override {
    if (isCut_) co_return fail(cause());
    isReading_ = true;
    const ScopeExit done([this] { isReading_ = false; });
    std::optional<Result<Bytes>> bytes = co_await Unless(cutting_, inner_->read());
    if (!bytes || isCut_) co_return fail(cause());
    co_return *std::move(bytes);
  }
  [[nodiscard]] bool exhausted() const override { return !isCut_ && inner_->exhausted(); }

 protected:
  [[nodiscard]] Kind& inner() const { return *inner_; }
  [[nodiscard]] Latch& displaced() const { return *displaced_; }
  [[nodiscard]] Error cause() const { return cause_(); }

 private:
  Task<> watch() {
    co_await displaced_->wait();
    isCut_ = true;
    cutting_.notify();
    // A client that reads nothing must not keep what the slot stood for.
    if (std::is_same_v<Kind, Source> && !isReading_) inner_.reset();
  }

  std::unique_ptr<Kind> inner_;
  std::shared_ptr<Latch> displaced_;
  CauseOfCut cause_;
  Signal cutting_;
  bool isCut_ = false;
  bool isReading_ = false;
  Task<> watching_;
};

class DisplaceableStream final : public Displaceable<Stream> {
 public:
  using Displaceable::Displaceable;

  Task<Result<>> write(Bytes bytes) override { return inner().write(std::move(bytes)); }
  Task<Result<>> closeWrite() override { return inner().closeWrite(); }
  Task<Error> untilUnwritable() override {
    return race(inner().untilUnwritable(), then<Error>(displaced().wait(), cause()));
  }
  [[nodiscard]] bool hasUndelivered() const override { return inner().hasUndelivered(); }
};

}  // namespace

Task<http::Response> unlessCut(std::shared_ptr<Latch> cut, CauseOfCut cause,
                               Task<http::Response> answer) {
  http::Response response = co_await race(std::move(answer), refuseWhenOpen(*cut, cause));
  if (response.switched) {
    response.switched =
        std::make_unique<DisplaceableStream>(std::move(response.switched), cut, cause);
  } else if (response.body && !response.isRefusal()) {
    response.body = std::make_unique<Displaceable<Source>>(std::move(response.body), cut, cause);
  }
  co_return response;
}

Task<http::Response> unlessDisplaced(std::shared_ptr<Latch> displaced,
                                     Task<http::Response> answer) {
  return unlessCut(std::move(displaced), lostSlot, std::move(answer));
}

}  // namespace postern::gateway
