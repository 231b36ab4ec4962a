#include "tenant/setup/keys.h"

#include <openssl/pem.h>

#include "base/encoding.h"
#include "base/text.h"
#include "kube/kubeconfig.h"
#include "kube/yaml.h"
#include "net/pki/openssl.h"
#include "tenant/isolation.h"

namespace postern::tenant {
namespace {

// Until the CA ends. These lie beside the CAs' keys, so a shorter life would protect nothing, and
// stock components do not reload a kubeconfig.
constexpr Duration kAsLongAsTheCa = 3650 * 24h;
constexpr uint16_t kApiServerPort = 6443;

std::string certificateFile(std::string_view stem) { return fmt::format("{}.crt", stem); }
std::string keyFile(std::string_view stem) { return fmt::format("{}.key", stem); }

Result<pki::Credential> credentialFrom(const std::string& certificate, const std::string& key) {
  TRY_ASSIGN(pki::Chain chain, pki::parseChain(certificate));
  TRY_ASSIGN(pki::Key parsed, pki::Key::fromPem(key));
  return pki::Credential::of(std::move(chain), std::move(parsed));
}

Result<pki::Credential> credentialIn(const Files& files, std::string_view stem) {
  return credentialFrom(textOf(files, certificateFile(stem)), textOf(files, keyFile(stem)));
}

Result<pki::Credential> credentialInKubeconfig(const std::string& text) {
  TRY_ASSIGN(const json::Value document, kube::parseYaml(text));
  const auto data = [&](std::string_view key) {
    return fromBase64(json::text(document, fmt::format("/users/0/user/{}-data", key))).value_or("");
  };
  return credentialFrom(data("client-certificate"), data("client-key"));
}

void putCredential(Files& files, std::string_view stem, const pki::Credential& credential) {
  files[certificateFile(stem)] = pki::toPem(credential.chain);
  files[keyFile(stem)] = credential.key.privatePem();
}

pki::Credential keptOrIssued(const Result<pki::Credential>& present, const pki::Authority& signer,
                             const pki::Subject& subject, pki::Usage usage) {
  if (present && present->chain.front().isSignedBy(signer.bundle().front()) &&
      !signer.shouldRenew(present->chain.front()))
    return *present;
  return signer.issueWithNewKey(subject, usage, kAsLongAsTheCa);
}

// Its CA signs nothing else, so that CA's key is thrown away.
void completeFrontProxy(Files& files) {
  const std::string caFile = certificateFile(kRequestHeaderCaStem);
  const auto present = credentialIn(files, kFrontProxyStem);
  const auto trusted = pki::parseChain(textOf(files, caFile));
  if (present && trusted && pki::Trust(*trusted).verify(present->chain, pki::Usage::Client)) return;
  const auto signer = pki::Authority::create("postern-tenant-request-header-ca");
  files[caFile] = signer.bundlePem();
  putCredential(
      files, kFrontProxyStem,
      signer.issueWithNewKey({std::string(kFrontProxyUser)}, pki::Usage::Client, kAsLongAsTheCa));
}

Url defaultServerOf(const TenantSpec& tenantSpec) {
  if (const auto outside = HostPort::parse(tenantSpec.advertised)) return {.authority = *outside};
  for (const std::string& name : tenantSpec.tlsSans) {
    if (!name.starts_with('*')) return {.authority = {name, 443}};
  }
  return {.authority = {"localhost", kProxyPort}};
}

}  // namespace

Result<Files> mergeKeys(Files onDisk, const Files& onHost) {
  for (const std::string& name :
       {keyFile(kServerCaStem), keyFile(kClientCaStem), std::string(kAccountKeyFile)}) {
    if (onDisk.contains(name) && onHost.contains(name) && onDisk[name] != onHost.at(name)) {
      return fail(Fault::Conflict,
                  "the data directory's {} is not the one that the tenant has on the host; give "
                  "an empty directory to get the host's",
                  name);
    }
  }
  for (const auto& [name, text] : onHost) onDisk[name] = text;
  return onDisk;
}

Result<> completeAuthorities(Files& files) {
  const bool isNew = !files.contains(kTenantSpecFile);
  for (const std::string_view stem : {kServerCaStem, kClientCaStem}) {
    if (isNew && !files.contains(certificateFile(stem)) && !files.contains(keyFile(stem))) {
      putCredential(files, stem,
                    pki::Authority::create(fmt::format("postern-tenant-{}", stem)).credential());
    }
    TRY_ASSIGN(const pki::Authority authority, authorityIn(files, stem));
    // Each would be trusted, and with it all else that it has signed.
    if (stem == kClientCaStem && authority.bundle().size() > 1) {
      return fail(Fault::Invalid, "{} must hold one certificate, of a CA for this tenant alone",
                  certificateFile(stem));
    }
  }
  if (isNew && !files.contains(kAccountKeyFile))
    files[std::string(kAccountKeyFile)] = pki::Key::generateRsa().privatePem();
  const auto key = pki::Key::fromPem(textOf(files, kAccountKeyFile));
  if (!key) return key.error().within("{}", kAccountKeyFile);
  files[std::string(kAccountPublicKeyFile)] =
      pki::written([&](BIO* out) { return PEM_write_bio_PUBKEY(out, key->get()); });
  return {};
}

Result<> completeCredentials(Files& files, const Url& proxy) {
  TRY_ASSIGN(const pki::Authority serverCa, authorityIn(files, kServerCaStem));
  TRY_ASSIGN(const pki::Authority clientCa, authorityIn(files, kClientCaStem));
  completeFrontProxy(files);
  const pki::Subject postern{std::string(kPosternUser), {"system:masters"}};
  putCredential(
      files, kPosternStem,
      keptOrIssued(credentialIn(files, kPosternStem), clientCa, postern, pki::Usage::Client));
  const pki::Subject apiServer{
      "kube-apiserver", {}, {"localhost"}, parseIps({"127.0.0.1", "::1"}).value()};
  putCredential(
      files, kApiServerStem,
      keptOrIssued(credentialIn(files, kApiServerStem), serverCa, apiServer, pki::Usage::Server));

  const auto completeKubeconfig = [&](std::string_view name, std::string_view user, const Url& to) {
    std::string& text = files[std::string(name)];
    text = kube::kubeconfigHolding(to, serverCa.bundle(),
                                   keptOrIssued(credentialInKubeconfig(text), clientCa,
                                                {std::string(user)}, pki::Usage::Client));
  };
  completeKubeconfig(kControllerKubeconfigFile, "system:kube-controller-manager",
                     {.authority = {"127.0.0.1", kApiServerPort}});
  completeKubeconfig(kDnsKubeconfigFile, kDnsUser, proxy);
  return {};
}

Result<std::string> kubeconfigOfUser(const Files& files, const std::string& tenant,
                                     const UserRequest& request) {
  TRY_ASSIGN(const TenantSpec tenantSpec, tenantSpecIn(files));
  if (tenantSpec.name != tenant)
    return fail(Fault::Invalid, "it is tenant {}'s, not {}'s", tenantSpec.name, tenant);
  TRY_ASSIGN(const pki::Authority serverCa, authorityIn(files, kServerCaStem));
  TRY_ASSIGN(const pki::Authority clientCa, authorityIn(files, kClientCaStem));
  return kube::kubeconfigHolding(
      request.server.value_or(defaultServerOf(tenantSpec)), serverCa.bundle(),
      clientCa.issueWithNewKey(request.subject, pki::Usage::Client, request.lifetime));
}

}  // namespace postern::tenant
