#pragma once

#include <string>
#include <string_view>
#include <vector>

// Which of a tenant's labels and annotations reach the host under their own keys. The host's
// controllers act on those with the host's rights, so none does unless it is allowed.
namespace postern::tenant::sync {

// A key, or the start of one followed by "*".
bool isKeyPattern(std::string_view pattern);

bool isMark(std::string_view key);
bool isAllowedLabel(std::string_view key, const std::vector<std::string>& patterns);
bool isAllowedAnnotation(std::string_view key, std::string_view value,
                         const std::vector<std::string>& patterns);
// Whether only the tenant's own tools and controllers read it, so that nobody misses it on the
// host.
bool isBookkeeping(std::string_view annotation);

}  // namespace postern::tenant::sync
