#pragma once

#include <cstddef>

#include "base/json.h"

namespace postern::json {

// About how much memory the value holds.
size_t bytesHeld(const Value& value);
size_t bytesHeld(const Object& object);

}  // namespace postern::json
