#pragma once

#include <cstdint>
#include <string_view>

#include "auth/identity.h"
#include "store/node_record.h"

namespace postern::join {

// What each certificate that a node can ask for is called, in routes, files and records.
constexpr std::string_view kKubeletServing = "serving-kubelet";
constexpr std::string_view kKubeletClient = "client-kubelet";
constexpr std::string_view kKubeProxyClient = "client-kube-proxy";
constexpr std::string_view kControllerClient =
    "client-controller";  // Its route has the program's name too.

enum class Standing : uint8_t {
  Listed,      // The record lists its key.
  Unrecorded,  // The cluster signed it for a node that Postern does not manage.
  Renewed,     // The cluster signed it for a kubelet whose renewals the record follows.
};

// Whether a node's record, or the lack of one, stands behind a certificate of that node.
Result<Standing> judge(const auth::ClientCertificate& certificate, const store::NodeRecord* record);

// Whether the cluster signed it, and the record has not ended it.
bool isCurrentClusterCertificate(const auth::ClientCertificate& certificate,
                                 const store::NodeRecord& record);

store::NodeRecord::Key keyOfKubelet(const auth::ClientCertificate& certificate);
// Lists the key of a certificate that the cluster signed, and bars older ones that were not seen.
void followKubelet(store::NodeRecord& record, const auth::ClientCertificate& certificate);

Error revokedError(std::string_view node);

}  // namespace postern::join
