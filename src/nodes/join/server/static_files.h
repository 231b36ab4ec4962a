#pragma once

#include "async/fair_share.h"
#include "async/helper_pool.h"
#include "auth/credentials/identity.h"
#include "net/http/message.h"

namespace postern::join {

// A folder's files and listings, for anyone. It follows no symbolic link within the folder, and so
// has no way out of it. For any loop.
class StaticFiles {
 public:
  explicit StaticFiles(std::string folder) : folder_(std::move(folder)) {}

  // `path` is decoded, and relative to the folder.
  Task<Result<http::Response>> serve(std::string path, const auth::Peer& peer);

 private:
  std::string folder_;
  FairShare sending_{"static files being sent", 256};  // Anyone may ask for one and not read it.
  HelperPool disk_{"reads of static files", 2, 512};   // With room for those just displaced.
};

}  // namespace postern::join
