#pragma once

#include <map>
#include <string>

#include "base/time.h"

namespace postern::pki {

// When certificates end, by a name that says what each is for.
using Expiries = std::map<std::string, WallTime>;

}  // namespace postern::pki
