#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kube/api.h"
#include "tally.h"

namespace postern::swarm {

enum class Program : uint8_t { Agent, Kubelet, KubeProxy };

// A collection that one of a node's programs lists and watches.
struct Watched {
  Program program;
  std::string_view name;  // Such as "kubelet/services".
  std::string_view path;
  std::string_view fields;  // The node's name follows a last "=".
  std::string_view labels;
};

// Of Postern's agent, and of Kubernetes 1.34 with no pods. A name is one watch's, or a program's.
Result<std::vector<Watched>> watchesNamed(const std::vector<std::string_view>& names);

// For ever. All that it is given must outlive it.
Task<> holdWatch(const Watched& watched, std::string_view node, const kube::Api::Sender& send,
                 Tally& tally);

}  // namespace postern::swarm
