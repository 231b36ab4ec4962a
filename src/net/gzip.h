#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "net/stream.h"

namespace postern {

// At the fastest level, as the API server has it. It blocks for 10 ms a megabyte.
std::string gzipped(std::string_view plain);

// What a gzip stream holds. Input that is damaged, cut short or followed by more is Fault::Invalid.
// A few bytes can hold a great many, so the reader must set a limit.
std::unique_ptr<Source> gunzipped(std::unique_ptr<Source> compressed);

}  // namespace postern
