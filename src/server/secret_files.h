#pragma once

#include "base/url.h"
#include "ha/rotation/secret_replicator.h"
#include "server/layout.h"

// The secrets that servers share, as files in a data directory. Every call blocks, and all but the
// first need the lock on the tls folder.
namespace postern::server {

// Nothing if the directory is new. Refuses a newer format.
Result<std::optional<rotation::State>> readState(const Layout& layout);

Result<rotation::Secrets> readSecrets(const Layout& layout);

// All or nothing. It takes all the room that it needs first, and an error up to there says
// Cause::NothingChanged. After a later one, or a crash, finishInstalling() completes the
// change. It also replaces the stored certificates of a CA that no longer signs and their keys, and
// with an `ownUrl` the administrator's kubeconfig. Where another server's secrets undo an edit by
// hand, it keeps a copy and logs that.
Result<> installSecrets(const Layout& layout, const rotation::Secrets& secrets,
                        rotation::SecretReplicator::Source source, Duration lifetime,
                        const Url& ownUrl = {});
Result<> finishInstalling(const Layout& layout, Duration lifetime);

// At a directory's first start, so that later edits can be told from what it began with.
Result<> noteFirstSecrets(const Layout& layout, const rotation::Secrets& secrets);

// For a failure before anything was stored.
std::unexpected<Error> nothingChanged(const Error& error);
// For a failure after the change was stored.
std::unexpected<Error> storedAllTheSame(const Error& error);

}  // namespace postern::server
