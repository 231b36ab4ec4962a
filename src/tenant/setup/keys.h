#pragma once

#include "base/url.h"
#include "tenant/data_dir.h"

// A tenant's keys and certificates, as the texts of their files. Nothing here does I/O.
namespace postern::tenant {

// What the directory and the host's Secret hold between them. Fault::Conflict if their CAs differ.
Result<Files> mergeKeys(Files onDisk, const Files& onHost);

// Makes the CAs and the service-account key of a tenant that has no tenant spec yet. Those that
// exist are only checked: a new one would lock out every user and pod.
Result<> completeAuthorities(Files& files);

// Issues the certificates and kubeconfigs that are missing, damaged or due, and keeps the others.
// `proxy` is where the tenant's DNS reaches its API.
Result<> completeCredentials(Files& files, const Url& proxy);

struct UserRequest {
  pki::Subject subject;
  Duration lifetime;
  std::optional<Url> server;
};

// A kubeconfig for a user of the tenant with this name.
Result<std::string> kubeconfigOfUser(const Files& files, const std::string& tenant,
                                     const UserRequest& request);

}  // namespace postern::tenant
