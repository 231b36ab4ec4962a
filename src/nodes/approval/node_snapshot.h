#pragma once

#include <set>

#include "nodes/approval/objects.h"

namespace postern::approval {

// One Node, as a profile sees it.
struct Member {
  static Member from(const json::Value& node, const Profile& profile);
  // Takes what Postern's record says over what the kubelet does.
  void useRecord(const json::Value& record);

  [[nodiscard]] bool isTrusted() const { return isApproved || (isController && !isQuarantined); }
  // Perhaps by another profile's approval.
  [[nodiscard]] bool isInServiceOrUnderTest() const { return !isQuarantined || isUnderTest; }
  [[nodiscard]] bool hasAnyOf(const std::vector<Ip>& others) const;

  std::string name;
  std::string uid;
  std::string architecture;
  std::string version;
  std::string machineId;
  std::string bootId;
  std::vector<Ip> reportedAddresses;  // A kubelet can write any. Good for denying, not allowing.
  std::vector<Ip> addresses;          // The record's, if it has one.
  std::vector<Cidr> podRanges;
  std::string key;  // One that its record lists.

  std::string whyOffline;  // Empty if it is online.
  bool isCordoned = false;
  bool isControlPlane = false;
  bool isController = false;
  bool isQuarantined = false;
  bool isApproved = false;
  bool isUnderTest = false;  // A run of `node approve` has it.
};

// Every Node at one moment.
struct NodeSnapshot {
  static Task<Result<NodeSnapshot>> read(kube::Api& api, const Profile& profile);

  // Null if there is none.
  [[nodiscard]] const Member* find(const std::string& name) const;
  [[nodiscard]] std::vector<const Member*> controllers() const;

  std::map<std::string, Member> members;
};

}  // namespace postern::approval
