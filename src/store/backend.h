#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "async/task.h"
#include "store/bootstrap_token.h"
#include "store/node_record.h"

namespace postern::store {

// Where records of one kind last. Each has a name, and a version that grows with every write.
template <typename Record>
class Backend {
 public:
  struct Observer {
    // With no record if it was deleted.
    std::function<void(const std::string& name, std::optional<Record>, uint64_t version)> changed;
    // Every record has been reported once.
    std::function<void()> loaded;
  };

  virtual ~Backend() = default;
  virtual Task<Result<std::optional<Record>>> get(std::string name) = 0;
  // Gives the new version. Fault::Conflict if the stored version is not the record's.
  virtual Task<Result<uint64_t>> put(Record record) = 0;
  virtual Task<Result<>> remove(Record record) = 0;
  // Reports every record, and then what other writers change.
  virtual Task<> follow(Observer observer) = 0;
};

using NodeBackend = Backend<NodeRecord>;
using TokenBackend = Backend<BootstrapToken>;

// Each blocks while it checks and reads its file. The first makes it if there is none.
Result<std::unique_ptr<NodeBackend>> openSqlite(const std::string& path);
Result<std::unique_ptr<TokenBackend>> openTokenFile(const std::string& path);

// In k3s's node-password Secrets, for the program "k3s" or "k8e".
std::unique_ptr<NodeBackend> openSecrets(kube::Api& api, const std::string& program);
// In Kubernetes' bootstrap-token Secrets.
std::unique_ptr<TokenBackend> openTokenSecrets(kube::Api& api, const std::string& program);

}  // namespace postern::store
