#pragma once

#include <string>
#include <string_view>

// How the API server translates paths between a proxy subresource and what stands behind it.
namespace postern::gateway {

// The object that a proxy's [SCHEME:]NAME[:PORT] names.
std::string_view nameBehindProxy(std::string_view segment);

// The backend's target. `tail` is the decoded path after ".../proxy", and `target` is the
// request's.
std::string targetBehindProxy(std::string_view tail, std::string_view target);

// A backend's Location, made to lead through the proxy at `prefix` if it leads to that backend.
std::string locationThroughProxy(std::string_view location, std::string_view prefix,
                                 std::string_view backend);

}  // namespace postern::gateway
