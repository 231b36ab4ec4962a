#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "io/task.h"
#include "store/node_record.h"

namespace postern::kube {
class Api;
}

namespace postern::store {

// Where node records last. Versions grow with every write to any record.
class Backend {
 public:
  struct Observer {
    // With no record if it was deleted.
    std::function<void(const std::string& name, std::optional<NodeRecord>, uint64_t version)>
        changed;
    // Every record has been reported once.
    std::function<void()> loaded;
  };

  virtual ~Backend() = default;

  virtual Task<Result<std::optional<NodeRecord>>> get(std::string name) = 0;
  // Gives the new version. Fault::Conflict if the stored version is not the record's.
  virtual Task<Result<uint64_t>> put(NodeRecord record) = 0;
  virtual Task<Result<>> remove(NodeRecord record) = 0;
  // Reports every record, and then what other writers change.
  virtual Task<> follow(Observer observer) = 0;
};

// Blocks while it checks and reads the file, which it makes if there is none.
Result<std::unique_ptr<Backend>> openSqlite(const std::string& path);

// In k3s's node-password Secrets, for the program "k3s" or "k8e".
std::unique_ptr<Backend> openSecrets(kube::Api& api, const std::string& program);

}  // namespace postern::store
