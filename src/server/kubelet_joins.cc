#include "server/kubelet_joins.h"

#include "async/cross_loop.h"

namespace postern::server {

void vetKubeletsBy(join::NodeLifecycle& nodes, gateway::Gateway& gateway) {
  gateway::NodeCreation creation{
      .complete = std::bind_front(&join::NodeLabeler::completeNode, &nodes.labeler)};
  if (nodes.quarantine.isForAll()) {
    creation.make = [&nodes](std::string node, bool needsRecord) {
      return runOn(nodes.control, std::bind_front(&approval::Quarantine::makeNode,
                                                  &nodes.quarantine, std::move(node), needsRecord));
    };
  }
  gateway.vetKubeletsWith(std::bind_front(&join::TlsBootstrap::vetRequest, &nodes.tlsBootstrap),
                          std::move(creation));
}

}  // namespace postern::server
