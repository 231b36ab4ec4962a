#pragma once

#include <string>

#include "cli/setup/facts.h"

// How far a node has come. Does no I/O.
namespace postern::setup {

struct Progress {
  bool isDone = false;
  std::string text;
  std::string unit;  // The one whose log would say more, if any.
};

Progress progressOfAgent(const Unit& agent);
// `node` is the Node, as its kubelet reads it.
Progress progressOfNode(const Result<json::Value>& node, const Cluster& cluster);

}  // namespace postern::setup
