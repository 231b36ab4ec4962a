#include "cli/kubernetes_version.h"

#include "async/concurrency.h"
#include "async/loop.h"
#include "base/log.h"
#include "base/text.h"
#include "kube/api.h"
#include "kube/kubeconfig.h"
#include "kube/version.h"
#include "net/subprocess.h"

namespace postern::cli {
namespace {

constexpr Duration kTimeForVersion = 5s;
constexpr size_t kLongestVersionLine = 1024;

Task<Result<int>> minorOfRunningApiServer(const server::Config& config) {
  CO_TRY_ASSIGN(
      kube::Kubeconfig kubeconfig,
      kube::Kubeconfig::load(config.kubeconfig, config.context, kube::Plugins::Unattended));
  if (kubeconfig.serverName.empty()) kubeconfig.serverName = kubeconfig.server.authority.host;
  if (!config.apiServers.empty()) kubeconfig.server = config.apiServers.front();
  CO_TRY_ASSIGN(http::Endpoint endpoint, kubeconfig.endpoint());
  Network network;
  kube::Api api(network, std::move(endpoint), kubeconfig.token);
  CO_TRY_ASSIGN(const json::Value version, co_await api.get("/version"));
  // One that emulates an older release takes only that release's flags.
  const std::string emulated = json::text(version, "/emulationMinor");
  co_return kube::minorOf(emulated.empty() ? json::text(version, "/gitVersion") : "1." + emulated);
}

Task<Result<int>> minorOfApiServerOnPath() {
  CO_TRY_ASSIGN(const auto program, startProgram({"kube-apiserver", "--version"}));
  CO_TRY_ASSIGN(const std::string line, co_await readAll(*program, kLongestVersionLine));
  co_return kube::minorOf(splitAt(trim(line), ' ').back());  // "Kubernetes v1.34.3"
}

Task<Result<int>> detectMinor(const server::Config* server) {
  if (server != nullptr && !server->kubeconfig.empty()) {
    const Result<int> running =
        co_await withTimeout(kTimeForVersion, "asking", minorOfRunningApiServer(*server));
    if (running) co_return running;
    log::debug("the API server does not say its version: {}", running.error().message);
  }
  co_return co_await withTimeout(kTimeForVersion, "asking", minorOfApiServerOnPath());
}

}  // namespace

Option kubernetesVersionOption() {
  return {"kubernetes-version", "The kube-apiserver's, such as 1.34, if it cannot be asked"};
}

Result<std::optional<int>> findKubernetesMinor(const Settings& settings,
                                               const server::Config* server) {
  const bool isGiven = settings.given("kubernetes-version");
  const Result<int> minor = isGiven ? settings.parsed("kubernetes-version", kube::minorOf)
                                    : Loop().run(detectMinor(server));
  if (!minor && isGiven) return fail(minor.error());
  if (!minor) {
    log::warning(
        "no kube-apiserver says its version; for 1.{} or later give --kubernetes-version, which "
        "adds the flag for users' UIDs",
        kube::kFirstMinorWithUidHeader);
    return std::nullopt;
  }
  if (*minor >= kube::kOldestMinor) return *minor;
  return fail(Fault::Invalid, "{} is 1.{}, and Postern needs Kubernetes 1.{} or later",
              isGiven ? "--kubernetes-version" : "the kube-apiserver", *minor, kube::kOldestMinor);
}

}  // namespace postern::cli
