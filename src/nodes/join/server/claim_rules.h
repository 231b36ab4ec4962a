#pragma once

#include <string>
#include <vector>

#include "nodes/approval/server/quarantine.h"
#include "nodes/join/server/join_context.h"

namespace postern::join {

constexpr size_t kMostNodeAddresses = 16;

// Which names and addresses are there to be claimed, whoever asks. Lives on the control loop.
class ClaimRules {
 public:
  // A limit on nodes is checked early, to spare the work. This has the records check it again as a
  // new one's write begins, when nothing can come between the count and the write.
  ClaimRules(const JoinContext& context, const approval::Quarantine& quarantine);
  ClaimRules(const ClaimRules&) = delete;
  ClaimRules& operator=(const ClaimRules&) = delete;

  // For a name with no record: no Node, Service or server may have it.
  Task<Result<>> checkNameIsFree(const std::string& node, bool isItsKubelet);
  // Whether it has only a password, and has come to nothing in the claim's lifetime.
  Task<Result<bool>> isAbandoned(const store::NodeRecord& record);
  [[nodiscard]] Result<> checkRoomForNode(const std::string& node) const;

  [[nodiscard]] Result<> vetAddresses(const std::string& node, const std::vector<Ip>& addresses,
                                      bool isLocal = false) const;
  void dropAddressesOfOthers(const std::string& node, std::vector<Ip>& addresses) const;

  // Ties the record to its Node, if there is one. Its claim then no longer expires.
  void noteNode(store::NodeRecord& record) const;

 private:
  [[nodiscard]] Result<> checkRoomFor(const store::NodeRecord& record) const;

  const JoinContext& context_;
  const approval::Quarantine& quarantine_;
};

}  // namespace postern::join
