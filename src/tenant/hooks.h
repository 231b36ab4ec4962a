#pragma once

#include <optional>
#include <set>

#include "kube/kinds.h"

namespace postern::tenant {

enum class Direction : uint8_t { Down, Up };
enum class Operation : uint8_t { Create, Update, Delete };

// The operator's webhook, which may rewrite or refuse what the syncer is about to write.
class Hooks {
 public:
  // With no webhook, everything passes as it is.
  Hooks() = default;
  // No kinds means all.
  Hooks(kube::Api webhook, std::string path, std::string tenant, std::set<std::string> kinds);

  // Fault::Forbidden if the webhook refuses. It cannot change what the object is, or its name.
  Task<Result<json::Value>> rewrite(Direction direction, Operation operation, kube::Kind kind,
                                    json::Value object, bool isDryRun);
  [[nodiscard]] bool sees(kube::Kind kind) const;

 private:
  std::optional<kube::Api> webhook_;
  std::string path_;
  std::string tenant_;
  std::set<std::string> kinds_;
};

}  // namespace postern::tenant
