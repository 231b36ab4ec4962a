#pragma once

// For tests alone.

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "async/concurrency.h"
#include "podnet/testing.h"

namespace postern::podnet {

// The other end of a packet stream, which notes all that it is sent.
class FarEnd {
 public:
  using Ends = std::pair<std::unique_ptr<Stream>, std::unique_ptr<Stream>>;

  explicit FarEnd(Ends ends) : near(std::move(ends.first)), own(std::move(ends.second)) {
    tasks_.spawn(listen());
  }

  // Runs the task that has `near`, and notes its end.
  void serve(Task<Result<>> task) { tasks_.spawn(noteEnd(std::move(task))); }
  // As describe() has them, since the last call.
  std::vector<std::string> packets() { return std::exchange(packets_, {}); }

  std::unique_ptr<Stream> near;
  std::unique_ptr<Stream> own;
  std::string message;
  std::optional<Result<>> end;

 private:
  Task<> listen() {
    std::ignore = co_await readCapsules(*own, [this](const Capsule& capsule) -> Result<> {
      if (capsule.type == Capsule::kMessage) message = capsule.value;
      if (capsule.type == Capsule::kDatagram) packets_.push_back(describe(capsule.value));
      return {};
    });
  }
  Task<> noteEnd(Task<Result<>> task) { end = co_await task; }

  std::vector<std::string> packets_;
  TaskSet tasks_;
};

}  // namespace postern::podnet
