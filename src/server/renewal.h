#pragma once

#include "base/file_batch.h"
#include "base/url.h"
#include "ha/rotation/secrets.h"
#include "net/pki/expiry.h"
#include "server/layout.h"

namespace postern::server {

// The certificates that Postern has written for the administrator and the control plane. Every call
// blocks.
struct StoredLeaves {
  // Certifies again, with the same key and names, each that is there and is due. Gives when they
  // and the CAs end. A file that cannot be renewed is logged, and holds up no other.
  [[nodiscard]] pki::Expiries renew() const;

  // Adds a new key and certificate for each whose CA on disk is about to be replaced, and with an
  // `ownUrl` the administrator's kubeconfig. The caller holds the tls folder's lock.
  [[nodiscard]] Result<> moveToNewSigners(FileBatch& files) const;

  [[nodiscard]] Result<> writeAdminKubeconfig(const pki::Credential& administrator) const;

  Layout layout;
  rotation::Authorities authorities;
  Duration lifetime;
  Url ownUrl;  // For the administrator's kubeconfig.
};

}  // namespace postern::server
