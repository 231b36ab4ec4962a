#pragma once

#include <cstddef>
#include <string_view>

namespace postern::join {

// /ping answers this header with one as long, so that a caller can try large packets both ways.
constexpr std::string_view kPaddingHeader = "postern-padding";
// More than a jumbo frame.
constexpr size_t kLargestPadding = size_t{10} * 1024;

}  // namespace postern::join
