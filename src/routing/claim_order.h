#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"

namespace postern::routing {

// Which node was first, wherever two claim the same thing. A watch shows that and a list does not,
// so the servers store it for the next one that starts.
struct ClaimOrder {
  using Line = std::vector<std::string>;  // Nodes' names and pods' keys, earliest first.

  // A whole fleet may share a private address, and only the head of that line matters.
  static constexpr size_t kLongestLine = 8;

  // How often one node may stand behind another claimant. It is more than a node has pods, and too
  // few to fill the room.
  static constexpr size_t kLaterClaimsPerNode = 256;

  struct Dispute {
    enum class Over : uint8_t { Hostname, NodeAddress, PodAddress };
    struct Claimant {
      std::string_view name;
      std::string_view node;
    };

    Over over;
    std::string claim;
    std::vector<Claimant> claimants;  // Earliest first.
  };

  // As many as fit in an annotation, chosen so that no node gains by making more.
  static ClaimOrder of(const std::vector<Dispute>& disputes);

  // A claimant that is not listed comes after those that are.
  [[nodiscard]] size_t placeOf(const std::string& hostname, const std::string& node) const;
  [[nodiscard]] size_t placeOf(const Ip& address, const std::string& claimant) const;

  // It fits in an annotation.
  [[nodiscard]] std::string encode() const;
  static Result<ClaimOrder> decode(std::string_view text);

  bool operator==(const ClaimOrder&) const = default;

  std::map<std::string, Line> hostnames;
  std::map<std::string, Line> nodeAddresses;
  std::map<std::string, Line> podAddresses;
  // Nodes whose pod range came while another node was using part of it.
  std::set<std::string> lateRanges;
  // Nodes whose host name is neither their first nor a form of their name.
  std::set<std::string> changedHostnames;
  // Nodes with more than their share of later claims. Where they are not listed, they come last.
  std::set<std::string> overShare;
};

}  // namespace postern::routing
