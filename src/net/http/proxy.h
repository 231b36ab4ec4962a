#pragma once

#include <optional>
#include <string_view>

#include "base/error.h"
#include "base/url.h"

namespace postern::http {

// The proxy for a target, given the values of HTTPS_PROXY and NO_PROXY. NO_PROXY lists "*",
// addresses, ranges and domains, each perhaps with a port; a domain covers its subdomains.
Result<std::optional<Url>> chooseProxy(const HostPort& target, std::string_view httpsProxy,
                                       std::string_view noProxy);

// The same, from this process's variables, in upper or lower case.
Result<std::optional<Url>> proxyFromEnvironment(const HostPort& target);

}  // namespace postern::http
