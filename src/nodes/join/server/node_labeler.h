#pragma once

#include <string>

#include "nodes/approval/server/quarantine.h"
#include "nodes/join/server/join_context.h"
#include "nodes/join/server/join_request.h"
#include "nodes/join/server/node_registration.h"

namespace postern::join {

// Puts labels and taints on a Node before anything can be scheduled there: its token's, its agent's
// and the quarantine's. For that it makes the Node ahead of its kubelet.
class NodeLabeler {
 public:
  NodeLabeler(const JoinContext& context, JoinSlots& slots, approval::Quarantine& quarantine)
      : context_(context), slots_(slots), quarantine_(quarantine) {}

  // On the control loop: gives the Node its token's and the quarantine's, if that is still owed.
  Task<Result<>> applyTokenLabelsAndTaints(std::string node);
  // From any loop: adds those that a node asks for itself.
  Task<Result<>> labelAndTaint(auth::ClientCertificate kubelet,
                               kube::LabelsAndTaints labelsAndTaints);
  // From any loop: adds what a kubelet would have registered, from the body of its request. Does
  // nothing unless Postern has made the Node, and no kubelet has reported on it yet. What the Node
  // has keeps its value.
  Task<Result<>> completeNode(std::string node, std::string body);

 private:
  Task<Result<>> labelAndTaintInSlot(auth::ClientCertificate kubelet,
                                     kube::LabelsAndTaints labelsAndTaints);
  Task<Result<>> addRegistration(std::string node, Result<NodeRegistration> wanted);
  [[nodiscard]] bool isMadeByPostern(const std::string& node) const;

  const JoinContext& context_;
  JoinSlots& slots_;
  approval::Quarantine& quarantine_;
};

}  // namespace postern::join
