#pragma once

#include <compare>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"

// What an agent and its server tell each other on their packet stream. Each message is the sender's
// whole state, so only the last one counts.
namespace postern::podnet {

constexpr size_t kMostNeighbours = 64;

// Another node on the same LAN, as it has shown itself there.
struct Neighbour {
  std::string node;
  std::string key;  // The fingerprint of the key that it has proved to hold.

  auto operator<=>(const Neighbour&) const = default;
};

// From the server.
struct Assignment {
  struct Vouched {
    Neighbour neighbour;
    std::vector<Cidr> ranges;  // None if the server does not vouch for it.

    bool operator==(const Vouched&) const = default;
  };

  static Result<Assignment> decode(std::string_view text);
  [[nodiscard]] std::string encode() const;

  std::vector<Cidr> clusterRanges;
  std::vector<Cidr> ranges;  // The node's own.
  std::string refusal;       // Why it has none.
  std::vector<Vouched> neighbours;
  std::string lanSecret;  // The same for all nodes, which sign their beacons with it.
  // In quarantine. Its pods need addresses, or it would never pass the checks for approval.
  std::vector<Cidr> localRanges;

  bool operator==(const Assignment&) const = default;
};

// From the agent.
struct NodeStatus {
  static Result<NodeStatus> decode(std::string_view text);
  [[nodiscard]] std::string encode() const;

  std::string trouble;                // Empty if its side of the network is set up.
  std::vector<Neighbour> neighbours;  // Those that it asks the server to vouch for.
  size_t links = 0;                   // How many of those it is linked to.

  bool operator==(const NodeStatus&) const = default;
};

}  // namespace postern::podnet
