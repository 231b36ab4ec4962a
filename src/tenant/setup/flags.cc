#include "tenant/setup/flags.h"

#include "base/file.h"
#include "base/text.h"
#include "kube/version.h"

namespace postern::tenant {
namespace {

// The two admission plugins would taint each fake node, and refuse to grow a claim whose storage
// class is only on the host. Whether a pod may be privileged, and which node ports there are, is
// for the host to say.
constexpr std::string_view kApiServerFlags = R"(--allow-privileged=true
--authorization-mode=RBAC
--client-ca-file={0}/client-ca.crt
--disable-admission-plugins=TaintNodesByCondition,PersistentVolumeClaimResize
--endpoint-reconciler-type=none
--profiling=false
--proxy-client-cert-file={0}/client-auth-proxy.crt
--proxy-client-key-file={0}/client-auth-proxy.key
--requestheader-allowed-names={1}
--requestheader-client-ca-file={0}/request-header-ca.crt
--requestheader-extra-headers-prefix=X-Remote-Extra-
--requestheader-group-headers=X-Remote-Group
--requestheader-username-headers=X-Remote-User
--service-account-extend-token-expiration=false
--service-account-issuer=https://kubernetes.default.svc.{2}
--service-account-jwks-uri=https://kubernetes.default.svc.{2}/openid/v1/jwks
--service-account-key-file={0}/service-account.pub
--service-account-signing-key-file={0}/service-account.key
--service-cluster-ip-range={3}
--service-node-port-range=1-65535
--tls-cert-file={0}/serving-apiserver.crt
--tls-private-key-file={0}/serving-apiserver.key
)";

// Nodes and volumes are the host's to manage.
constexpr std::string_view kControllers =
    "*,-nodeipam,-nodelifecycle,-persistentvolume-binder,-attachdetach,-persistentvolume-expander,"
    "-cloud-node-lifecycle,-ttl,-taint-eviction-controller";

// Without its own kubeconfig for reviews, one in a pod would ask the host.
constexpr std::string_view kControllerFlags =
    R"(--authentication-kubeconfig={0}/controller-manager.kubeconfig
--authorization-kubeconfig={0}/controller-manager.kubeconfig
--cluster-signing-kube-apiserver-client-cert-file={0}/client-ca.crt
--cluster-signing-kube-apiserver-client-key-file={0}/client-ca.key
--controllers={1}
--kubeconfig={0}/controller-manager.kubeconfig
--leader-elect=false
--profiling=false
--root-ca-file={0}/server-ca.crt
--service-account-private-key-file={0}/service-account.key
--use-service-account-credentials=true
)";

constexpr std::string_view kUidFlag = "--requestheader-uid-headers=X-Remote-Uid\n";

}  // namespace

void putFlags(Files& files, const TenantSpec& tenantSpec, std::string_view folder) {
  files[std::string(kApiServerFlagsFile)] =
      fmt::format(kApiServerFlags, folder, kFrontProxyUser, tenantSpec.clusterDomain,
                  joinWith(tenantSpec.serviceRanges, ","));
  files[std::string(kControllerFlagsFile)] = fmt::format(kControllerFlags, folder, kControllers);
}

void addFlagsOfRelease(Files& files, const std::string& folder, std::optional<int> minor) {
  const std::string name(kApiServerFlagsFile);
  const bool takesUid = minor ? *minor >= kube::kFirstMinorWithUidHeader
                              : readFile(folder + "/" + name).value_or("").contains(kUidFlag);
  if (takesUid) files[name] += kUidFlag;
}

}  // namespace postern::tenant
