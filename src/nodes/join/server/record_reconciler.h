#pragma once

#include <functional>
#include <set>

#include "nodes/join/server/registrar.h"
#include "routing/tunnel_registry.h"

namespace postern::join {

// Keeps the records true to the cluster: it frees the names of deleted Nodes and of claims that
// came to nothing, removes vacant records, keeps quarantined Nodes tainted, and moves claims from
// the disk into the cluster. Lives on the control loop.
class RecordReconciler {
 public:
  // Whether this server is known to have missed no rotation of the tokens.
  using HasNewestTokens = std::function<Task<bool>()>;

  RecordReconciler(Registrar& registrar, const routing::TunnelRegistry& tunnels,
                   HasNewestTokens hasNewestTokens)
      : registrar_(registrar),
        parts_(registrar.parts()),
        tunnels_(tunnels),
        hasNewestTokens_(std::move(hasNewestTokens)) {}

  void onNode(const std::string& name, bool exists);
  // These two need the records and the table loaded. The second never ends.
  Task<> moveClaimsFromDisk();
  Task<> run();

 private:
  enum class Action : uint8_t { None, NoteProgress, Release, DateBack, RemoveVacant };

  [[nodiscard]] Action actionFor(const store::NodeRecord& record) const;
  [[nodiscard]] store::NodeRecord datedBack(store::NodeRecord record) const;
  [[nodiscard]] bool isSpent(const store::NodeRecord& record) const;
  [[nodiscard]] bool lacksTaint(const store::NodeRecord& record) const;
  Task<> sweepForEver();
  Task<> moveClaimsForEver();
  Task<Result<>> attend(std::string node);
  Task<Result<>> dateBack(std::string node);
  Task<Result<>> removeVacant(store::SharedRecord known);
  Task<Result<bool>> havePodTokensEnded(const store::NodeRecord& record);
  Task<Result<>> releaseDeleted(const std::string& node);
  Task<Result<>> moveClaim(store::SharedRecord claim);

  Registrar& registrar_;
  const Registrar::Parts& parts_;
  const routing::TunnelRegistry& tunnels_;
  HasNewestTokens hasNewestTokens_;
  Clock::time_point started_ = Clock::now();
  std::set<std::string> due_;
  // A deleted Node's keys must not wait behind a fleet's book-keeping.
  std::set<std::string> urgent_;
  std::map<std::string, store::SharedRecord> deleted_;  // With the record that each had then.
  // When a vacant record's name was found to have no pods, by the record's name and version.
  std::map<std::pair<std::string, uint64_t>, Clock::time_point> podlessSince_;
  Signal changed_;
  std::map<std::string, std::string> complaints_;  // Of claims on disk.
};

}  // namespace postern::join
