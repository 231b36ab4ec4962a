#include "server/server.h"

#include <unistd.h>

#include "async/loop.h"
#include "base/file.h"
#include "base/service_manager.h"
#include "cli/control_plane_flags.h"
#include "cli/server_options.h"

namespace postern::cli {
namespace {

// Anything but a terminal may be a log, so only a terminal is shown the token.
void announce(const server::Listening& listening) {
  const bool terminal = ::isatty(STDOUT_FILENO) == 1;
  std::ignore =
      print(fmt::format("To join a node, {}run there:\n\n  {}\n\n"
                        "The token expires within a day; `postern token create` makes another.\n",
                        terminal ? "" : "copy the token file to it and ",
                        terminal ? listening.joinCommandWithToken : listening.joinCommand));
  // Not only once it is in step with the API server, which may be ordered to start after it.
  notifyReady("listening");
}

Result<> runServer(const Settings& settings) {
  TRY_ASSIGN(server::Config config, serverConfigFrom(settings));
  if (config.joinUrl && config.kubeconfig.empty()) {
    return fail(Fault::Invalid,
                "--server needs --kubeconfig: servers find each other through Kubernetes");
  }
  if (config.admission == join::Admission::Checks && config.kubeconfig.empty()) {
    return fail(Fault::Invalid,
                "--admission checks needs --kubeconfig: quarantine is a taint on a Node. With no "
                "Kubernetes, use --admission manual");
  }
  if (config.policy.hasPodNetwork && config.kubeconfig.empty())
    return fail(Fault::Invalid, "--pod-network needs --kubeconfig, to learn the nodes' pod ranges");
  if (config.servesMetricsApi && config.kubeconfig.empty())
    return fail(Fault::Invalid, "--metrics-api needs --kubeconfig, to list the nodes and pods");
  if (settings.on("new-cluster") && !pathExists(config.kubeconfig))
    TRY(writeControlPlaneCredentials(config));
  return Loop().run(server::run(std::move(config), announce));
}

}  // namespace

Command serverCommand() { return {"server", "Run the server", {}, serverOptions(), runServer}; }

}  // namespace postern::cli
