#include "server/kubelet_joins.h"

#include "async/cross_loop.h"
#include "nodes/join/server/node_registration.h"
#include "nodes/join/server/quarantine.h"

namespace postern::server {
namespace {

// Makes a function of the registrar and more into one that any loop may call with the rest.
template <typename Step>
auto onRegistrarsLoop(join::Registrar& registrar, Step step) {
  return [&registrar, step](auto... arguments) {
    return runOn(registrar.loop(),
                 std::bind_front(step, std::ref(registrar), std::move(arguments)...));
  };
}

}  // namespace

void vetKubeletsBy(join::Registrar& registrar, gateway::Gateway& gateway) {
  gateway::NodeCreation creation{.complete = onRegistrarsLoop(registrar, join::completeNode)};
  if (registrar.parts().admission == join::Admission::Checks)
    creation.make = onRegistrarsLoop(registrar, join::quarantine::makeNode);
  gateway.vetKubeletsWith(onRegistrarsLoop(registrar, &join::Registrar::vetTlsBootstrap),
                          std::move(creation));
}

}  // namespace postern::server
