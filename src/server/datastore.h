#pragma once

#include <cstdint>

#include "async/task.h"
#include "server/config.h"
#include "server/data_dir.h"

// A data directory remembers where its node records are. A server that started without them would
// let revoked nodes back, and give away the names of live ones.
namespace postern::server {

enum class Datastore : uint8_t {
  Disk,     // All are in nodes.db.
  Cluster,  // The server has reached a cluster, and has moved them there.
};

// Blocks. Where they have been so far, which it stages in `data`. Fails if a start with this
// configuration would lose them, or would bring old ones into a running cluster.
Result<Datastore> checkDatastore(const Config& config, DataDir& data);

// Before the first record goes to the cluster. It tries until the file is written.
Task<> noteDatastoreIsCluster(Layout layout);

}  // namespace postern::server
