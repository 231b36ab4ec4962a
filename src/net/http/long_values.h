#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"

namespace postern::http {

// nghttp2 ends a connection at a header value that is longer than 64 KiB, and no option changes
// that. So this stands before it: it gathers each head that spans frames, passes on only the start
// of each long value, and keeps the whole for the session to put back. Does no I/O.
class LongValues {
 public:
  struct Sizes {
    size_t longest = size_t{64} * 1024;  // As it is encoded.
    // More than the HPACK table holds, so that the start empties it as the whole would.
    size_t kept = size_t{8} * 1024;
  };

  // `preface` is how many bytes come before the first frame.
  LongValues(size_t preface, size_t largestBlock) : passing_(preface), largest_(largestBlock) {}

  // Consumes some of the input, and gives what nghttp2 is to read next. That may be nothing, and
  // is good until the next call. All other frames are passed on in place.
  Result<std::string_view> pass(std::string_view& input);
  // For each field that nghttp2 finds in that, in order: its whole value, or null if it was not
  // cut.
  const std::string* nextWhole() { return held_ ? held_->nextWhole() : nullptr; }
  // Frees what the last call gave.
  void forgetPassed() {
    if (held_ && held_->isPassed) held_.reset();
  }
  [[nodiscard]] size_t bytesHeld() const { return held_ ? held_->frames.capacity() : 0; }

  // An HPACK block with its long values cut, which go to `whole` by their fields' numbers. From
  // anything malformed on, it is left as it is.
  static std::string cut(std::string_view block, std::map<size_t, std::string>& whole, Sizes sizes);

 private:
  struct Held {
    const std::string* nextWhole();

    std::string frames;
    size_t lastFrame = 0;  // Where it starts.
    std::map<size_t, std::string> whole;
    size_t fieldsSeen = 0;
    bool isPassed = false;
  };

  std::string_view passOrdinary(std::string_view& input);
  Result<std::string_view> gather(std::string_view& input);

  size_t passing_;  // The rest of an ordinary frame.
  size_t largest_;
  std::unique_ptr<Held> held_;
};

}  // namespace postern::http
