#pragma once

#include <array>
#include <set>
#include <string>
#include <string_view>

#include "tenant/names.h"

// A pod reads its own name, labels and annotations, though its copy has others.
namespace postern::tenant::sync {

// The host gives a pod these when it binds it to a node.
constexpr std::array<std::string_view, 2> kTopologyLabels{"topology.kubernetes.io/region",
                                                          "topology.kubernetes.io/zone"};

void redirectDownwardApi(json::Value& spec, const kube::Labels& labels, const tenant::Names& names);

// Puts on the copy what its downward API reads in place of the copy's own metadata.
void annotateForDownwardApi(const json::Value& pod, json::Value& copy);

// The keys that a pod reads one by one. `map` is "labels" or "annotations".
std::set<std::string> keysReadBy(const json::Value& pod, std::string_view map);

}  // namespace postern::tenant::sync
