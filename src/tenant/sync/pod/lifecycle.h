#pragma once

#include "kube/labels.h"

namespace postern::tenant::sync {

// On a pod's copy: the kind of its controller.
constexpr std::string_view kControllerAnnotation = "vcluster.loft.sh/owner-set-kind";

inline bool isOfDaemonSet(const json::Value& copy) {
  return kube::annotationOf(copy, kControllerAnnotation) == "DaemonSet";
}

inline bool hasEnded(const json::Value& pod) {
  const std::string phase = json::text(pod, "/status/phase");
  return phase == "Succeeded" || phase == "Failed";
}

}  // namespace postern::tenant::sync
