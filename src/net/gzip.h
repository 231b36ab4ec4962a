#pragma once

#include <memory>

#include "net/stream.h"

namespace postern {

// What a gzip stream holds. Input that is damaged, cut short or followed by more is Fault::Invalid.
// A few bytes can hold a great many, so the reader must set a limit.
std::unique_ptr<Source> gunzipped(std::unique_ptr<Source> compressed);

}  // namespace postern
