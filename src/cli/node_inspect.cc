#include "cli/command.h"
#include "nodes/approval/host/inspection.h"

namespace postern::cli {

Command nodeInspectCommand() {
  return {"node inspect",
          "Run the host checks in a line of JSON on standard input, for `node approve`",
          {},
          {{"kubelet-kubeconfig", "The kubelet's credential, as an agent gives it"},
           {"unprivileged", "Give up root, once that has been read", "", Option::Kind::Switch},
           {"black-hole", "What the agent has found of its link, for the `mtu` check"}},
          [](const Settings& settings) {
            return host::inspect({settings.text("kubelet-kubeconfig"), settings.on("unprivileged"),
                                  settings.text("black-hole")});
          }};
}

}  // namespace postern::cli
