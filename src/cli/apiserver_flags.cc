#include "server/apiserver_flags.h"

#include "async/loop.h"
#include "cli/kubernetes_version.h"
#include "cli/server_options.h"
#include "kube/version.h"
#include "server/joining.h"

namespace postern::cli {
namespace {

constexpr int kFirstMinorWithV1beta4 = 31;

// By default, the format in which that release's kubeadm stores its configuration.
Result<server::KubeadmApi> kubeadmApiFor(const Settings& settings, std::optional<int> minor) {
  using enum server::KubeadmApi;
  if (!settings.given("kubeadm-api"))
    return minor && *minor < kFirstMinorWithV1beta4 ? V1beta3 : V1beta4;
  TRY_ASSIGN(const std::string given, settings.oneOf("kubeadm-api", {"v1beta3", "v1beta4"}));
  return given == "v1beta3" ? V1beta3 : V1beta4;
}

Result<> printApiServerFlags(const Settings& settings) {
  TRY_ASSIGN(const server::Config config, serverConfigFrom(settings));
  TRY_ASSIGN(const std::optional<int> minor, findKubernetesMinor(settings, &config));
  TRY_ASSIGN(const server::KubeadmApi kubeadmApi, kubeadmApiFor(settings, minor));
  TRY(Loop().run(server::joinCluster(config)));
  TRY_ASSIGN(const auto setup,
             server::ApiServerSetup::prepare(config, minor.value_or(kube::kOldestMinor)));
  return print(settings.on("kubeadm") ? setup.asKubeadm(kubeadmApi) : setup.asFlags());
}

}  // namespace

Command apiServerFlagsCommand() {
  std::vector<Option> options = serverOptions();
  options.push_back(
      {"kubeadm", "Print extraArgs and extraVolumes instead", "", Option::Kind::Switch});
  options.push_back({"kubeadm-api", "Their format, v1beta3 or v1beta4, if not the release's own"});
  options.push_back(kubernetesVersionOption());
  return {"apiserver-flags",
          "Print the flags that kube-apiserver needs",
          {},
          options,
          printApiServerFlags};
}

}  // namespace postern::cli
