#pragma once

#include <map>
#include <string>

#include "base/file_batch.h"
#include "ha/rotation/secrets.h"
#include "server/layout.h"

// Another server's secrets replace this one's files. To tell a file that was edited by hand from
// one that is merely old, a server keeps the checksums of its present generation. Every call
// blocks.
namespace postern::server {

// Notes them in `files`, unless that generation's are noted already: it may have been edited since.
Result<> draftChecksums(const Layout& layout, const rotation::Secrets& secrets, FileBatch& files);

// Copies each file that `next` will replace, unless it is known to be as it was shared. Gives the
// copies' paths by the files'.
Result<std::map<std::string, std::string>> copyHandEdits(const Layout& layout,
                                                         const rotation::Secrets& next);

}  // namespace postern::server
