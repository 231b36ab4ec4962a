#include "base/error.h"

#include <system_error>

#include "base/text.h"

namespace postern {

std::string describeErrno(int code) { return lowerCase(std::generic_category().message(code)); }

}  // namespace postern
