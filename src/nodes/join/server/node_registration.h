#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "kube/labels_and_taints.h"

// Postern makes a Node ahead of its kubelet, to have labels and taints on it from the start. A
// kubelet that finds its Node there drops what it would have registered, such as the taint and the
// provider id that a cloud controller waits for. So Postern adds those to the Node.
namespace postern::join {

struct NodeRegistration {
  // From the body of a request to create a Node, in JSON or Kubernetes' protobuf.
  static Result<NodeRegistration> parse(std::string_view body);

  std::string name;
  kube::LabelsAndTaints labelsAndTaints;
  std::string providerId;
  bool isUnschedulable = false;
};

}  // namespace postern::join
