#pragma once

#include "net/http/message.h"

// The start of a body is held so that a failed attempt can be made again, unseen by the caller.
namespace postern::gateway {

constexpr size_t kMostHeldBytes = size_t{256} * 1024;

// A request's body, which can be read from its start again while little of it has been read.
class RewindableBody : public std::enable_shared_from_this<RewindableBody> {
 public:
  explicit RewindableBody(std::unique_ptr<Source> source) : source_(std::move(source)) {}

  // Null if the request has no body.
  static std::shared_ptr<RewindableBody> takeFrom(http::Request& request) {
    return request.body ? std::make_shared<RewindableBody>(std::move(request.body)) : nullptr;
  }

  // Any earlier reader must be gone.
  std::unique_ptr<Source> fromStart();
  [[nodiscard]] bool canRewind() const { return !overflowed_; }
  // Set if the body itself failed, for which no API server is to blame.
  [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }

 private:
  class Reader;

  std::unique_ptr<Source> source_;
  std::string held_;
  bool overflowed_ = false;
  std::optional<Error> failure_;
};

// Reads ahead in a response's body, for at most a second, and fails if it is cut there. A small
// response then also leaves in one write.
Task<Result<>> holdStart(http::Response& response);

}  // namespace postern::gateway
