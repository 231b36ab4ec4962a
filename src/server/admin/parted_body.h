#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "async/cross_loop.h"
#include "net/http/message.h"

namespace postern::admin {

// A body that the control loop writes one part at a time, as fast as it is read. So its length
// costs no memory, and holds up no loop. The writer has `isDone()`, and `next()` to give a part. It
// is copied for each part, so that a cancelled read loses nothing.
template <typename Writer>
class PartedBody final : public Source {
 public:
  PartedBody(Loop& control, Writer writer) : control_(control) {
    writer_ = std::make_shared<const Writer>(std::move(writer));
  }

  Task<Result<Bytes>> read() override {
    while (!exhausted()) {
      Part part = co_await runOn(control_, [writer = writer_] { return write(*writer); });
      writer_ = std::move(part.rest);
      if (!part.text.empty()) co_return Bytes(part.text);
    }
    co_return Bytes();
  }
  [[nodiscard]] bool exhausted() const override { return writer_->isDone(); }

 private:
  struct Part {
    std::string text;
    std::shared_ptr<const Writer> rest;
  };

  static Task<Part> write(Writer writer) {
    co_await Loop::current().nextTurn();
    std::string text = co_await writer.next();
    co_return Part{std::move(text), std::make_shared<const Writer>(std::move(writer))};
  }

  Loop& control_;
  std::shared_ptr<const Writer> writer_;
};

template <typename Writer>
http::Response respondInParts(Loop& control, std::string_view type, Writer writer) {
  return {.headers = {{"content-type", type}},
          .body = std::make_unique<PartedBody<Writer>>(control, std::move(writer))};
}

}  // namespace postern::admin
