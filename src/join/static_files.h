#pragma once

#include "http/message.h"
#include "io/helper_pool.h"

namespace postern::join {

// A folder's files and listings, for anyone. It follows no symbolic link within the folder, and so
// has no way out of it. For any loop.
class StaticFiles {
 public:
  explicit StaticFiles(std::string folder) : folder_(std::move(folder)) {}

  // `path` is decoded, and relative to the folder.
  Task<Result<http::Response>> serve(std::string path);

 private:
  std::string folder_;
  std::shared_ptr<void> places_ = std::make_shared<char>();  // Each response holds a copy.
  HelperPool disk_{"reads of static files", 2, 256};
};

}  // namespace postern::join
