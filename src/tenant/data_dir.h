#pragma once

#include <map>
#include <string>
#include <string_view>

#include "net/pki/authority.h"
#include "tenant/tenant_spec.h"

// A tenant's data directory. It is flat, so that a Secret can be mounted as one.
namespace postern::tenant {

// Each stands for STEM.crt and STEM.key. The front proxy's CA has no key: it signs only once.
constexpr std::string_view kServerCaStem = "server-ca";
constexpr std::string_view kClientCaStem = "client-ca";
constexpr std::string_view kRequestHeaderCaStem = "request-header-ca";
constexpr std::string_view kFrontProxyStem = "client-auth-proxy";
constexpr std::string_view kPosternStem = "client-postern";
constexpr std::string_view kApiServerStem = "serving-apiserver";

constexpr std::string_view kTenantSpecFile = "tenant.json";
constexpr std::string_view kAccountKeyFile = "service-account.key";
constexpr std::string_view kAccountPublicKeyFile = "service-account.pub";
constexpr std::string_view kControllerKubeconfigFile = "controller-manager.kubeconfig";
constexpr std::string_view kDnsKubeconfigFile = "dns.kubeconfig";
constexpr std::string_view kApiServerFlagsFile = "apiserver.flags";
constexpr std::string_view kControllerFlagsFile = "controller-manager.flags";
// For a `tenant run` outside the cluster. The Secret lacks it.
constexpr std::string_view kHostKubeconfigFile = "host.kubeconfig";

// The common names in the certificates that `tenant init` issues.
constexpr std::string_view kFrontProxyUser = "system:auth-proxy";
constexpr std::string_view kPosternUser = "system:postern";
constexpr std::string_view kDnsUser = "system:coredns";

// The Secrets in the control namespace, and where the first is mounted.
constexpr std::string_view kControlPlaneSecret = "control-plane";
constexpr std::string_view kDnsSecret = "dns";
constexpr std::string_view kMountedFolder = "/etc/postern/tenant";

// The texts of a directory or a Secret, by name.
using Files = std::map<std::string, std::string, std::less<>>;

// Empty if there is no such file.
std::string textOf(const Files& files, std::string_view name);
// These block. Only the files named above are read, and a missing folder has none.
Result<Files> readFiles(const std::string& folder);
Result<> writeFiles(const std::string& folder, const Files& files);

Files filesInSecret(const json::Value& secret);
Result<TenantSpec> tenantSpecIn(const Files& files);
Result<pki::Authority> authorityIn(const Files& files, std::string_view stem);

// What `tenant run` needs of the directory.
struct DataDir {
  // Blocks, and writes nothing. The credentials last as long as the CAs.
  static Result<DataDir> load(const std::string& folder);

  TenantSpec tenantSpec;
  // Signs the proxy's serving certificate, and has signed the API server's.
  pki::Authority serverCa;
  // Has signed the certificates of the tenant's users.
  pki::Chain clientCa;
  // With it, the API server believes X-Remote-User and its kin.
  pki::Credential frontProxy;
  // Has signed that, with which the API server also calls an aggregated API. It may be empty.
  pki::Chain frontProxyCa;
  // In system:masters, in the tenant.
  pki::Credential postern;
};

}  // namespace postern::tenant
