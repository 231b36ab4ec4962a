#include "gateway/upstream/held_bodies.h"

#include "async/concurrency.h"

namespace postern::gateway {
namespace {

// An aggregated API may trickle an answer that its client reads as it comes.
constexpr Duration kLongestHold = 1s;

class HeldResponse final : public Source {
 public:
  explicit HeldResponse(std::unique_ptr<Source> rest) : rest_(std::move(rest)) {}

  Task<Result<>> fill() {
    while (rest_ && start_.size() < kMostHeldBytes) {
      CO_TRY_ASSIGN(Bytes bytes, co_await rest_->read());
      if (bytes.empty() || rest_->exhausted()) rest_.reset();
      if (start_.empty()) {
        start_ = std::move(bytes);
      } else {
        start_.append(bytes.view());
      }
    }
    co_return {};
  }

  Task<Result<Bytes>> read() override {
    return start_.empty() && rest_ ? rest_->read() : takeStart();
  }
  [[nodiscard]] bool exhausted() const override {
    return start_.empty() && (!rest_ || rest_->exhausted());
  }

 private:
  Task<Result<Bytes>> takeStart() { co_return std::move(start_); }

  Bytes start_;
  std::unique_ptr<Source> rest_;
};

}  // namespace

class RewindableBody::Reader final : public Source {
 public:
  explicit Reader(std::shared_ptr<RewindableBody> body)
      : body_(std::move(body)), caughtUp_(body_->held_.empty()) {}

  Task<Result<Bytes>> read() override {
    RewindableBody& body = *body_;
    if (!std::exchange(caughtUp_, true)) co_return Bytes(body.held_);
    auto bytes = co_await body.source_->read();
    if (!bytes) {
      body.failure_ = bytes.error();
    } else if (body.overflowed_ || body.held_.size() + bytes->size() > kMostHeldBytes) {
      body.overflowed_ = true;
      std::string().swap(body.held_);
    } else {
      body.held_ += bytes->view();
    }
    co_return bytes;
  }
  [[nodiscard]] bool exhausted() const override { return caughtUp_ && body_->source_->exhausted(); }

 private:
  std::shared_ptr<RewindableBody> body_;
  bool caughtUp_;
};

std::unique_ptr<Source> RewindableBody::fromStart() {
  return std::make_unique<Reader>(shared_from_this());
}

Task<Result<>> holdStart(http::Response& response) {
  auto held = std::make_unique<HeldResponse>(std::move(response.body));
  Timer timer(kLongestHold);
  CO_TRY((co_await Unless(timer.elapsed, held->fill())).value_or(Result<>()));
  response.body = std::move(held);
  co_return {};
}

}  // namespace postern::gateway
