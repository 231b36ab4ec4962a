#pragma once

#include <string>

#include "kube/kubeconfig.h"

namespace postern::host {

// The kubelet's kubeconfig, from the first of the usual places that has one.
Result<kube::Kubeconfig> findKubeletKubeconfig();

// Passes if the kubelet can read its Node, and NodeRestriction refuses it a protected label. The
// attempt is a dry run, so a cluster that allows it keeps nothing.
Result<std::string> checkRestriction(kube::Kubeconfig kubelet, const std::string& node);

}  // namespace postern::host
