#include "server/datastore.h"

#include <algorithm>

#include "async/concurrency.h"
#include "async/helper_pool.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "store/sqlite_names.h"

namespace postern::server {
namespace {

constexpr int64_t kDatastoreFormat = 1;

std::string encodeDatastore(Datastore where) {
  const char* name = where == Datastore::Cluster ? "cluster" : "disk";
  return json::serialize(json::Object{{"format", kDatastoreFormat}, {"nodeRecords", name}}) + "\n";
}

Result<Datastore> readDatastore(const std::string& path) {
  TRY_ASSIGN(const std::string text, readFile(path));
  const json::Value value = json::parse(text).value_or(nullptr);
  if (json::number(value, "/format") > kDatastoreFormat) {
    return fail(Fault::Internal, "{} was written by a newer Postern", path);
  }
  const std::string name = json::text(value, "/nodeRecords");
  if (name == "cluster") return Datastore::Cluster;
  if (name == "disk") return Datastore::Disk;
  return fail(Fault::Internal, "{} is damaged; restore it, or delete it to have it made again",
              path);
}

// A server has run here, and has kept no record on disk.
bool mayHaveRunInCluster(const Layout& layout, bool hasRecordsOnDisk) {
  return pathExists(layout.database()) && pathExists(layout.kubeconfig("admin")) &&
         !hasRecordsOnDisk;
}

// For a directory with no file to tell.
Datastore guessDatastore(const DataDir& data, bool hasRecordsOnDisk) {
  const Layout& layout = data.layout();
  // A server that joined with --server has only what the first one shared: its service.key, or
  // the note that the CAs are from --pki-dir.
  const bool isForCluster = data.isAdopted() || pathExists(layout.kubeconfig("supervisor")) ||
                            data.state().isBorrowed || pathExists(layout.tls("service.key"));
  return isForCluster && mayHaveRunInCluster(layout, hasRecordsOnDisk) ? Datastore::Cluster
                                                                       : Datastore::Disk;
}

Result<> checkMoveToCluster(const Config& config, const Layout& layout,
                            std::vector<std::string> onDisk) {
  std::erase(onDisk, config.policy.localNode);
  if (config.joinUrl && !onDisk.empty()) {
    return fail(Fault::Conflict,
                "{} has records from before this server joined, such as node {}'s, and the "
                "cluster's may be newer. To join without them, delete {} and {}",
                layout.database(), printable(onDisk.front()), parentOf(layout.database()),
                layout.datastore());
  }
  if (pathExists(layout.tokens())) {
    log::warning("the bootstrap tokens in {} do not count in a cluster; create new ones",
                 layout.tokens());
  }
  return {};
}

}  // namespace

Result<Datastore> checkDatastore(const Config& config, DataDir& data) {
  const Layout& layout = data.layout();
  TRY_ASSIGN(std::vector<std::string> onDisk, store::namesInSqlite(layout.database()));
  const bool isNoted = pathExists(layout.datastore());
  TRY_ASSIGN(const Datastore where,
             isNoted ? readDatastore(layout.datastore()) : guessDatastore(data, !onDisk.empty()));

  const std::string toForget =
      fmt::format("To forget every node, the revoked ones too, delete {}{}",
                  parentOf(layout.database()), isNoted ? " and " + layout.datastore() : "");
  if (where == Datastore::Cluster && !config.policy.hasKubernetes) {
    return fail(Fault::Invalid, "{} {} its node records in a cluster, so give --kubeconfig. {}",
                layout.root(), isNoted ? "keeps" : "seems to keep", toForget);
  }
  if (where == Datastore::Disk && isNoted && !pathExists(layout.database())) {
    return fail(Fault::NotFound, "{} is gone; restore it. {}", layout.database(), toForget);
  }
  if (!isNoted && !config.policy.hasKubernetes && !pathExists(layout.tokens()) &&
      mayHaveRunInCluster(layout, !onDisk.empty())) {
    log::warning(
        "{} has no node records. If they are in a cluster, restart with --kubeconfig: until then, "
        "revoked nodes can join",
        layout.root());
  }
  if (where == Datastore::Disk && config.policy.hasKubernetes)
    TRY(checkMoveToCluster(config, layout, std::move(onDisk)));
  data.stage(layout.datastore(), encodeDatastore(where));
  return where;
}

Task<> noteDatastoreIsCluster(Layout layout) {
  HelperPool disk("writes", 1, 1);
  for (Backoff backoff(1s, 1min);; co_await sleepFor(backoff.next())) {
    auto write = [path = layout.datastore()] {
      return writeFile(path, encodeDatastore(Datastore::Cluster));
    };
    const Result<> written = co_await disk.run(std::move(write));
    if (written) co_return;
    log::error("not ready: {}", written.error().message);
  }
}

}  // namespace postern::server
