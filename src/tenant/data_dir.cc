#include "tenant/data_dir.h"

#include "base/encoding.h"
#include "base/file.h"
#include "kube/labels.h"

namespace postern::tenant {

std::string textOf(const Files& files, std::string_view name) {
  const auto found = files.find(name);
  return found == files.end() ? "" : found->second;
}

Result<Files> readFiles(const std::string& folder) {
  std::vector<std::string> names;
  for (const auto name : {kTenantSpecFile, kAccountKeyFile, kControllerKubeconfigFile,
                          kDnsKubeconfigFile, kHostKubeconfigFile})
    names.emplace_back(name);
  for (const auto stem :
       {kServerCaStem, kClientCaStem, kFrontProxyStem, kPosternStem, kApiServerStem}) {
    names.push_back(fmt::format("{}.crt", stem));
    names.push_back(fmt::format("{}.key", stem));
  }
  names.push_back(fmt::format("{}.crt", kRequestHeaderCaStem));
  Files files;
  for (const std::string& name : names) {
    const std::string path = fmt::format("{}/{}", folder, name);
    if (!pathExists(path)) continue;
    TRY_ASSIGN(files[name], readFile(path));
  }
  return files;
}

// The tenant spec comes last, so a directory that has one is whole.
Result<> writeFiles(const std::string& folder, const Files& files) {
  for (const auto& [name, text] : files) {
    if (name != kTenantSpecFile) TRY(writeFile(fmt::format("{}/{}", folder, name), text));
  }
  return writeFile(fmt::format("{}/{}", folder, kTenantSpecFile), textOf(files, kTenantSpecFile));
}

Files filesInSecret(const json::Value& secret) {
  Files files;
  for (const auto& [name, text] : kube::labelsAt(secret, "/data"))
    files[name] = fromBase64(text).value_or("");
  return files;
}

Result<TenantSpec> tenantSpecIn(const Files& files) {
  if (!files.contains(kTenantSpecFile))
    return fail(Fault::NotFound, "it has no {}, which `postern tenant init` makes",
                kTenantSpecFile);
  const auto stored = json::parse(textOf(files, kTenantSpecFile));
  auto tenantSpec = stored ? TenantSpec::fromJson(*stored) : fail(stored.error());
  if (!tenantSpec) return tenantSpec.error().within("{}", kTenantSpecFile);
  return tenantSpec;
}

Result<pki::Authority> authorityIn(const Files& files, std::string_view stem) {
  auto authority = pki::Authority::fromPem(textOf(files, fmt::format("{}.crt", stem)),
                                           textOf(files, fmt::format("{}.key", stem)), "");
  if (!authority) return authority.error().within("{0}.crt and {0}.key", stem);
  return authority;
}

Result<DataDir> DataDir::load(const std::string& folder) {
  const auto path = [&](std::string_view name) { return fmt::format("{}/{}", folder, name); };
  Files files;
  if (pathExists(path(kTenantSpecFile))) {
    TRY_ASSIGN(files[std::string(kTenantSpecFile)], readFile(path(kTenantSpecFile)));
  }
  auto tenantSpec = tenantSpecIn(files);
  if (!tenantSpec) return tenantSpec.error().within("{}", folder);
  TRY_ASSIGN(pki::Authority serverCa, pki::Authority::load(path(kServerCaStem)));
  TRY_ASSIGN(pki::Chain clientCa, pki::loadChain(path(kClientCaStem) + ".crt"));
  TRY_ASSIGN(pki::Credential frontProxy, pki::Credential::load(path(kFrontProxyStem)));
  TRY_ASSIGN(pki::Credential postern, pki::Credential::load(path(kPosternStem)));
  pki::Chain frontProxyCa;
  if (const std::string file = path(kRequestHeaderCaStem) + ".crt"; pathExists(file)) {
    TRY_ASSIGN(frontProxyCa, pki::loadChain(file));
  }
  return DataDir{*std::move(tenantSpec), std::move(serverCa),     std::move(clientCa),
                 std::move(frontProxy),  std::move(frontProxyCa), std::move(postern)};
}

}  // namespace postern::tenant
