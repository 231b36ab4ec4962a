#pragma once

#include "async/loop.h"
#include "net/stream.h"

namespace postern {

// Whole frames from many tasks, on their way to one stream. Those of one turn share a write, and
// no sender's cancellation can cut a frame short.
class SendQueue {
 public:
  // The most data that one frame should hold, so that no sender keeps another waiting long.
  static constexpr size_t kLargestPiece = size_t{32} * 1024;

  explicit SendQueue(Stream& to) : to_(to) {}

  // Writes until that fails.
  Task<Error> run();

  // Append a frame of data to this. Before that, if the send queue is full, await nextRound() once.
  Bytes& forData() {
    posted_.notify();
    return pending_;
  }
  [[nodiscard]] bool isFull() const { return pending_.size() + kLargestPiece > Bytes::kBatch; }
  Waiter nextRound() { return taken_.wait(); }

  // Append a small frame that cannot wait to this.
  Bytes& forControl() {
    ++controlFrames_;
    return forData();
  }
  // Whether the peer causes such frames and does not read them.
  [[nodiscard]] bool isFlooded() const { return controlFrames_ > kMostControlFrames; }

  // Ends once all is written. run() must be running.
  Task<> flush();
  // For the senders that wait, when their stream has ended.
  void wakeSenders() { taken_.notify(); }

 private:
  static constexpr size_t kMostControlFrames = 32'768;

  Stream& to_;
  Bytes pending_;
  size_t controlFrames_ = 0;
  bool writing_ = false;
  Signal posted_;
  Signal taken_;
  Signal idle_;
};

}  // namespace postern
