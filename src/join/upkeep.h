#pragma once

#include <set>

#include "join/registrar.h"
#include "tunnel/registry.h"

namespace postern::join {

// Keeps the records true to the cluster: it frees the names of deleted Nodes and of claims that
// came to nothing, keeps quarantined Nodes tainted, and moves claims from the disk into the
// cluster. Lives on the control loop.
class Upkeep {
 public:
  Upkeep(Registrar& registrar, const tunnel::Registry& tunnels)
      : registrar_(registrar), parts_(registrar.parts()), tunnels_(tunnels) {}

  void onNode(const std::string& name, bool exists);
  // These two need the records and the table loaded. The second never ends.
  Task<> moveClaimsFromDisk();
  Task<> run();

 private:
  enum class Chore : uint8_t { None, NoteProgress, Release, DateBack };

  [[nodiscard]] Chore choreFor(const store::NodeRecord& record) const;
  [[nodiscard]] bool lacksTaint(const store::NodeRecord& record) const;
  Task<> sweepForEver();
  Task<> moveClaimsForEver();
  Task<Result<>> attend(std::string node);
  Task<Result<>> dateBack(std::string node);
  Task<Result<>> releaseDeleted(const std::string& node);
  Task<Result<>> moveClaim(store::SharedRecord claim);

  Registrar& registrar_;
  const Registrar::Parts& parts_;
  const tunnel::Registry& tunnels_;
  Clock::time_point started_ = Clock::now();
  std::set<std::string> due_;
  // A deleted Node's keys must not wait behind a fleet's book-keeping.
  std::set<std::string> urgent_;
  std::map<std::string, store::SharedRecord> deleted_;  // With the record that each had then.
  Signal news_;
  std::map<std::string, std::string> complaints_;  // Of claims on disk.
};

}  // namespace postern::join
