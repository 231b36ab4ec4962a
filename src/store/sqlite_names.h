#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace postern::store {

// The nodes that have a record in the database, or none if there is no such file. Blocks.
Result<std::vector<std::string>> namesInSqlite(const std::string& path);

}  // namespace postern::store
