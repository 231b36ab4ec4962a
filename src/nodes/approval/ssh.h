#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace postern::approval {

// The command that runs `PROGRAM node inspect` as root on TARGET, with the user's own SSH
// configuration, keys and known hosts. `options` are KEY=VALUE, as ssh's -o takes them.
Result<std::vector<std::string>> inspectOverSsh(const std::string& target,
                                                const std::vector<std::string>& options,
                                                const std::string& program);

}  // namespace postern::approval
