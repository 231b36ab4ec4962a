#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "kube/cache/wire.h"

namespace postern::kube::cache {

// Cuts a watch's bytes into frames, each of one event.
class EventReader {
 public:
  explicit EventReader(Encoding encoding) : encoding_(encoding) {}

  // Take every whole frame before adding more.
  void add(std::string_view bytes) { input_ += bytes; }
  // Empty until more has come. Good until the next call.
  Result<std::string_view> takeFrame();

 private:
  Encoding encoding_;
  std::string input_;
  size_t taken_ = 0;
  size_t searched_ = 0;  // So much of a line is known not to hold its end.
};

}  // namespace postern::kube::cache
