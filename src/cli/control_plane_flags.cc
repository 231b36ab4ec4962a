#include "cli/control_plane_flags.h"

#include <algorithm>
#include <iterator>
#include <optional>

#include "async/loop.h"
#include "cli/kubernetes_version.h"
#include "cli/server_options.h"
#include "kube/version.h"
#include "server/apiserver_flags.h"
#include "server/control_plane_flags.h"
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

auto notForRunningCluster() {
  return fail(Fault::Invalid,
              "with a running cluster's CAs, from --pki-dir, Postern makes no credentials for the "
              "control plane, and it keeps the flags that it has");
}

Result<server::ApiServerSetup> prepareApiServer(const server::Config& config, int minor) {
  TRY(Loop().run(server::joinCluster(config)));
  return server::ApiServerSetup::prepare(config, minor);
}

Result<> printApiServerFlags(const Settings& settings) {
  TRY_ASSIGN(const server::Config config, serverConfigFrom(settings));
  const bool isNew = settings.on("new-cluster");
  if (isNew && settings.on("kubeadm"))
    return fail(Fault::Invalid, "--kubeadm is for a running cluster, so not with --new-cluster");
  if (settings.on("environment") && settings.on("kubeadm"))
    return fail(Fault::Invalid, "--kubeadm prints the variables too, so give no --environment");
  if (settings.on("environment")) return print(server::apiServerEnvironmentFile(config));
  // Only if asked: an API server does not start with some of these given twice.
  TRY_ASSIGN(server::Flags rest, isNew ? server::newApiServerFlags(config) : server::Flags());
  TRY_ASSIGN(const std::optional<int> minor, findKubernetesMinor(settings, &config));
  TRY_ASSIGN(const server::KubeadmApi kubeadmApi, kubeadmApiFor(settings, minor));
  TRY_ASSIGN(auto setup, prepareApiServer(config, minor.value_or(kube::kOldestMinor)));
  if (isNew && setup.isAdopted) return notForRunningCluster();
  std::ranges::move(rest, std::back_inserter(setup.flags));
  return print(settings.on("kubeadm") ? setup.asKubeadm(kubeadmApi)
                                      : server::oneOnEachLine(setup.flags));
}

Result<std::optional<int>> maskFrom(const Settings& settings, const std::string& name,
                                    unsigned longest) {
  if (!settings.given(name)) return std::nullopt;
  TRY_ASSIGN(const unsigned bits, settings.number(name, 1, longest));
  return static_cast<int>(bits);
}

Result<> printControllerManagerFlags(const Settings& settings) {
  TRY_ASSIGN(const server::Config config, serverConfigFrom(settings));
  server::NodeMasks masks;
  TRY_ASSIGN(masks.ipv4, maskFrom(settings, "node-cidr-mask-size-ipv4", 32));
  TRY_ASSIGN(masks.ipv6, maskFrom(settings, "node-cidr-mask-size-ipv6", 128));
  TRY_ASSIGN(const server::Flags flags, server::controllerManagerFlags(config, masks));
  TRY(writeControlPlaneCredentials(config));
  return print(server::oneOnEachLine(flags));
}

Result<> printSchedulerFlags(const Settings& settings) {
  TRY_ASSIGN(const server::Config config, serverConfigFrom(settings));
  TRY(writeControlPlaneCredentials(config));
  return print(server::oneOnEachLine(server::schedulerFlags(config)));
}

Command flagsCommand(const std::string& program, std::vector<Option> own,
                     Result<> (*run)(const Settings&)) {
  std::vector<Option> options = serverOptions();
  std::ranges::move(own, std::back_inserter(options));
  return {program + "-flags",
          fmt::format("Print the flags that kube-{} needs", program),
          {},
          options,
          run};
}

}  // namespace

Result<> writeControlPlaneCredentials(const server::Config& config) {
  if (!config.pkiDir.empty()) return notForRunningCluster();
  TRY_ASSIGN(const auto setup, prepareApiServer(config, kube::kOldestMinor));
  if (setup.isAdopted) return notForRunningCluster();
  return {};
}

std::vector<Command> controlPlaneFlagsCommands() {
  return {flagsCommand(
              "apiserver",
              {{"environment", "Print its environment variables instead", "", Option::Kind::Switch},
               {"kubeadm", "Print kubeadm's apiServer section instead", "", Option::Kind::Switch},
               {"kubeadm-api", "Their format, v1beta3 or v1beta4, if not the release's own"},
               kubernetesVersionOption()},
              printApiServerFlags),
          flagsCommand(
              "controller-manager",
              {{"node-cidr-mask-size-ipv4", "The prefix length of a node's pod range, if not 24"},
               {"node-cidr-mask-size-ipv6", "The same for IPv6, if not 64"}},
              printControllerManagerFlags),
          flagsCommand("scheduler", {}, printSchedulerFlags)};
}

}  // namespace postern::cli
