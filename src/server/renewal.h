#pragma once

#include "base/url.h"
#include "pki/authority.h"
#include "pki/expiry.h"
#include "server/layout.h"

namespace postern::server {

// The certificates that Postern has written for the administrator and the control plane.
struct StoredLeaves {
  // Blocks. Certifies again, with the same key and names, each that is there and is due. Gives when
  // they and the CAs end. A file that cannot be renewed is logged, and holds up no other.
  [[nodiscard]] pki::Expiries renew() const;

  Layout layout;
  pki::Authority serverCa;
  pki::Authority clientCa;
  pki::Authority frontProxyCa;
  Duration lifetime;
  Url ownUrl;  // For the administrator's kubeconfig.
};

}  // namespace postern::server
