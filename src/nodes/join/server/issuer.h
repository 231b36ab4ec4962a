#pragma once

#include "net/pki/authority.h"
#include "store/node_record.h"

namespace postern::join {

// What a node's certificates say. Safe to use from any thread.
struct Issuer {
  struct Order {
    std::string_view purpose;  // One of the constants in protocol.h.
    // Empty for a certificate that is the agent token's, and no node's.
    std::string node;
    std::vector<Ip> addresses;
    std::string signingRequest;  // Empty for a fresh key.
  };
  struct Issued {
    std::string pem;  // The certificate, its CAs, and any fresh key.
    store::NodeRecord::Key key;
  };

  // Takes a few hundred microseconds.
  [[nodiscard]] Result<Issued> issue(const Order& order) const;

  pki::Authority serverCa;
  pki::Authority clientCa;
  Duration lifetime;
  std::string program;
  std::string agentTokenUri;
};

}  // namespace postern::join
