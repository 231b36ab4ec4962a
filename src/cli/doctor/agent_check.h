#pragma once

#include "agent/config.h"
#include "cli/doctor/report.h"

namespace postern::doctor {

// Walks the path from this node to each of its servers, as an agent with these options would. It
// writes no file, takes no lock, opens no tunnel, and asks the servers only what changes nothing.
Task<std::vector<Report>> checkAgent(agent::Config config);

// That walk to the first server, and what `postern join` learns by it.
struct Rehearsal {
  Report report;
  std::string node;              // Empty if the node's files cannot be read.
  bool isMember = false;         // The server takes the certificate that the node has.
  bool hasOtherCluster = false;  // The node has credentials, but from another CA.
  Result<json::Value> settings;  // The answer to /v1-PROGRAM/config.
};
Task<Rehearsal> rehearseJoin(agent::Config config);

}  // namespace postern::doctor
