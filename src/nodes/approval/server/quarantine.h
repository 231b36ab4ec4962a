#pragma once

#include "nodes/join/server/registrar.h"

// A node is in quarantine while its record says so, and its Node's taint follows the record. All of
// this runs on the control loop.
namespace postern::join::quarantine {

// What an approval has checked, and what it is about to put on the Node.
struct CheckedNode {
  std::string nodeUid;
  std::string key;  // One that the record listed when the checks began, if it listed any.
  std::vector<std::string> labelKeys;
};

// These two write only the record, if there is one. The Node is the caller's to patch.
Task<Result<>> impose(Registrar& registrar, std::string node);
// Fault::Conflict if the node is no longer the one that was checked.
Task<Result<>> release(Registrar& registrar, std::string node, CheckedNode checkedNode);

// Puts the taint back on a quarantined record's Node.
Task<Result<>> restoreTaint(Registrar& registrar, std::string node);
// In place of a kubelet that would create its Node: makes that, with the taint, if it is wanting.
// `needsRecord` if the kubelet is nobody without one.
Task<Result<>> makeNode(Registrar& registrar, std::string node, bool needsRecord);

}  // namespace postern::join::quarantine
