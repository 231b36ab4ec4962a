#include "kube/cache/event_reader.h"

#include <utility>

namespace postern::kube::cache {

Result<std::string_view> EventReader::takeFrame() {
  const std::string_view rest = std::string_view(input_).substr(taken_);
  const bool mayBeWhole = encoding_ != Encoding::Json || rest.substr(searched_).contains('\n');
  size_t size = 0;
  if (mayBeWhole || rest.size() > kLargestAnswer) {
    TRY_ASSIGN(size, Event::sizeOfFrame(encoding_, rest));
  }
  searched_ = size == 0 ? rest.size() : 0;
  taken_ += size;
  if (size > 0) return rest.substr(0, size);
  // A copy, so that a quiet watch keeps no buffer.
  if (std::exchange(taken_, 0) > 0) std::string(rest).swap(input_);
  return {};
}

}  // namespace postern::kube::cache
