#pragma once

#include <string>
#include <vector>

#include "kube/api.h"
#include "routing/routing_table.h"
#include "store/records.h"

namespace postern::approval {

// A node is in quarantine while its record says so, and its Node's taint follows the record. Lives
// on the control loop.
class Quarantine {
 public:
  // What an approval has checked, and what it is about to put on the Node.
  struct CheckedNode {
    std::string nodeUid;
    std::string key;  // One that the record listed when the checks began, if it listed any.
    std::vector<std::string> labelKeys;
  };

  // `api` is null with no Kubernetes. `isForAll` stands for --admission checks.
  Quarantine(store::Records& records, const routing::RoutingTable& table, kube::Api* api,
             bool isForAll)
      : records_(records), table_(table), api_(api), isForAll_(isForAll) {}

  [[nodiscard]] bool isForAll() const { return isForAll_; }
  // Whether a new machine that claims this record's name starts in quarantine.
  [[nodiscard]] bool takesNewcomerTo(const store::NodeRecord& record) const;
  [[nodiscard]] Result<> checkRoomFor(const std::string& node) const;
  // For a record that is being made for a Node, which may have the taint already.
  void inherit(store::NodeRecord& record, const json::Value& node) const;

  // These two write only the record, if there is one. The Node is the caller's to patch.
  Task<Result<>> impose(std::string node);
  // Fault::Conflict if the node is no longer the one that was checked.
  Task<Result<>> release(std::string node, CheckedNode checkedNode);

  // Puts the taint back on a quarantined record's Node.
  Task<Result<>> restoreTaint(std::string node);
  // In place of a kubelet that would create its Node: makes that, with the taint, if it is wanting.
  // `needsRecord` if the kubelet is nobody without one.
  Task<Result<>> makeNode(std::string node, bool needsRecord);

 private:
  store::Records& records_;
  const routing::RoutingTable& table_;
  kube::Api* api_;
  bool isForAll_;
};

}  // namespace postern::approval
