#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace postern::pki {

// The common name that Kubernetes reads in a PKCS#10 request. The PEM must have just one block, so
// that no other reader can come to another.
Result<std::string> commonNameInRequest(std::string_view pem);

}  // namespace postern::pki
