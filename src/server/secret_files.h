#pragma once

#include "rotation/secrets.h"
#include "server/layout.h"

// The secrets that servers share, as files in a data directory. Every call blocks, and all but the
// first need the lock on the tls folder.
namespace postern::server {

// Nothing if the directory is new. Refuses a newer format.
Result<std::optional<rotation::State>> readState(const Layout& layout);

Result<rotation::Secrets> readSecrets(const Layout& layout);

// All or nothing: once it has begun to write, finishInstalling() can complete it. It also replaces
// the stored certificates of a CA that no longer signs, and their keys.
Result<> installSecrets(const Layout& layout, const rotation::Secrets& secrets, Duration lifetime);
Result<> finishInstalling(const Layout& layout, Duration lifetime);

}  // namespace postern::server
