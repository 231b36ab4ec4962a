#pragma once

#include "base/json_edit.h"
#include "kube/ip_block.h"
#include "nodes/approval/profile.h"

// Reading and writing Kubernetes' objects, as every stage does it.
namespace postern::approval {

// NOLINTBEGIN(misc-unused-using-decls): the stages use them.
using json::filledIn;
using kube::hasLabels, kube::labelsAt, kube::nameOf, kube::rangeOfOne, kube::selects, kube::toJson;
using kube::Kind, kube::kLeases, kube::kPods, kube::kPolicies, kube::kServices;
// NOLINTEND(misc-unused-using-decls)

// On every temporary object, with its run's id.
constexpr std::string_view kRunLabel = "postern/admission-run";

}  // namespace postern::approval
