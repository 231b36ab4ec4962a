#pragma once

#include "base/error.h"

namespace postern::host {

// For good: root becomes nobody, and any user loses its capabilities. Call it before there is a
// second thread.
Result<> dropPrivilege();

}  // namespace postern::host
