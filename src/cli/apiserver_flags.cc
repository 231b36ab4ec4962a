#include "server/apiserver_flags.h"

#include "cli/server_options.h"
#include "io/loop.h"
#include "server/joining.h"

namespace postern::cli {
namespace {

Result<> printApiServerFlags(const Settings& settings) {
  TRY_ASSIGN(const server::Config config, serverConfigFrom(settings));
  TRY(Loop().run(server::joinCluster(config)));
  TRY_ASSIGN(const auto setup, server::ApiServerSetup::prepare(config));
  return print(settings.on("kubeadm") ? setup.asKubeadm() : setup.asFlags());
}

}  // namespace

Command apiServerFlagsCommand() {
  std::vector<Option> options = serverOptions();
  options.push_back(
      {"kubeadm", "Print extraArgs and extraVolumes instead", "", Option::Kind::Switch});
  return {"apiserver-flags",
          "Print the flags that kube-apiserver needs",
          {},
          options,
          printApiServerFlags};
}

}  // namespace postern::cli
