#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"

namespace postern::tunnel {

// Which node was first, wherever two claim the same thing. A watch shows that and a list does not,
// so the servers store it for the next one that starts.
struct ClaimOrder {
  using Line = std::vector<std::string>;  // Nodes' names and pods' keys, earliest first.

  // A whole fleet may share a private address, and only the head of that line matters.
  static constexpr size_t kLongestLine = 8;

  // A claimant that is not listed comes after those that are.
  [[nodiscard]] size_t placeOf(const std::string& hostname, const std::string& node) const;
  [[nodiscard]] size_t placeOf(const Ip& address, const std::string& claimant) const;

  // As much as fits in an annotation, with pods' addresses the first to be left out.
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
};

}  // namespace postern::tunnel
