#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "nodes/join/server/claim_writer.h"
#include "nodes/join/server/disk_claims.h"
#include "routing/tunnel_registry.h"

namespace postern::join {

// Keeps the records true to the cluster: it frees the names of deleted Nodes and of claims that
// came to nothing, removes vacant records, and keeps quarantined Nodes tainted. Lives on the
// control loop.
class RecordReconciler {
 public:
  // Whether this server is known to have missed no rotation of the tokens.
  using HasNewestTokens = std::function<Task<bool>()>;

  RecordReconciler(const JoinContext& context, ClaimWriter& claims, DiskClaims& diskClaims,
                   approval::Quarantine& quarantine, const routing::TunnelRegistry& tunnels,
                   HasNewestTokens hasNewestTokens)
      : context_(context),
        claims_(claims),
        diskClaims_(diskClaims),
        quarantine_(quarantine),
        tunnels_(tunnels),
        hasNewestTokens_(std::move(hasNewestTokens)) {}

  void onNode(const std::string& name, bool exists);
  void onRecord(const std::string& name) { unsettled_.insert(name); }
  // Needs the records and the table loaded. It also keeps the disk's claims moving, and never ends.
  Task<> run();

 private:
  enum class Action : uint8_t { None, NoteProgress, Release, DateBack, RemoveVacant };

  [[nodiscard]] Action actionFor(const store::NodeRecord& record) const;
  [[nodiscard]] store::NodeRecord datedBack(store::NodeRecord record) const;
  [[nodiscard]] bool isSpent(const store::NodeRecord& record) const;
  [[nodiscard]] bool lacksTaint(const store::NodeRecord& record) const;
  [[nodiscard]] bool mayComeDue(const store::NodeRecord& record) const;
  Task<> findDue();
  Task<> sweepForEver();
  Task<Result<>> attend(std::string node);
  Task<Result<>> dateBack(std::string node);
  Task<Result<>> removeVacant(store::SharedRecord known);
  Task<Result<bool>> havePodTokensEnded(const store::NodeRecord& record);
  Task<Result<>> releaseDeleted(const std::string& node);
  // Deletes the record if it passes the test, but keeps its holds. Says whether it did.
  Task<Result<bool>> freeName(std::string node, std::function<bool(const store::NodeRecord&)> test);

  const JoinContext& context_;
  ClaimWriter& claims_;
  DiskClaims& diskClaims_;
  approval::Quarantine& quarantine_;
  const routing::TunnelRegistry& tunnels_;
  HasNewestTokens hasNewestTokens_;
  Clock::time_point started_ = Clock::now();
  // What a sweep looks at: the records that have changed, or that time alone may make due.
  std::set<std::string> unsettled_;
  std::string lastInTurn_;
  std::set<std::string> due_;
  // A deleted Node's keys must not wait behind a fleet's book-keeping.
  std::set<std::string> urgent_;
  std::map<std::string, store::SharedRecord> deleted_;  // With the record that each had then.
  // When a vacant record's name was found to have no pods, by the record's name and version.
  std::map<std::pair<std::string, uint64_t>, Clock::time_point> podlessSince_;
  Signal changed_;
};

}  // namespace postern::join
