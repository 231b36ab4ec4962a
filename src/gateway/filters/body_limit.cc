#include "base/text.h"
#include "gateway/filters/filters.h"

namespace postern::gateway::filters {
namespace {

Error tooLarge(size_t largest) {
  return {Fault::TooLarge, fmt::format("Request entity too large: limit is {}", largest)};
}

class LimitedBody final : public Source {
 public:
  LimitedBody(std::unique_ptr<Source> body, size_t largest)
      : body_(std::move(body)), largest_(largest) {}

  Task<Result<Bytes>> read() override {
    CO_TRY_ASSIGN(Bytes bytes, co_await body_->read());
    seen_ += bytes.size();
    if (seen_ > largest_) co_return fail(tooLarge(largest_));
    co_return bytes;
  }
  [[nodiscard]] bool exhausted() const override { return seen_ <= largest_ && body_->exhausted(); }

 private:
  std::unique_ptr<Source> body_;
  size_t largest_;
  size_t seen_ = 0;
};

}  // namespace

Answer bodyLimit(size_t largest, Exchange& exchange, Next next) {
  http::Request& request = exchange.request;
  if (!request.body || exchange.info.connects) return next(exchange);
  if (parseNumber<uint64_t>(request.headers.get("content-length")) > largest) {
    return refuse(tooLarge(largest));
  }
  request.body = std::make_unique<LimitedBody>(std::move(request.body), largest);
  return next(exchange);
}

}  // namespace postern::gateway::filters
