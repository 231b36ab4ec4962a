#pragma once

#include <memory>

#include "agent/black_hole.h"
#include "agent/inspections.h"
#include "agent/membership.h"
#include "agent/servers.h"
#include "net/stream_drainer.h"
#include "tunnel/native/resumption/agent_streams.h"

namespace postern::agent {

// The parts of an agent that outlast each of its tunnels.
struct SharedState {
  Config config;
  Network network;
  BlackHoleWatch blackHoles{network};
  Servers servers{network, config};
  std::unique_ptr<Membership> membership;
  StreamDrainer drainer;
  Inspections inspections;
  tunnel::native::AgentStreams streams;
  bool hasSentLabelsAndTaints = config.labelsAndTaints.empty();
  bool isStopping = false;  // It opens no tunnel, and its files are its successor's.
  Latch closing;            // Ends the tunnels in good order.
  WaitGroup tunnels;
};

}  // namespace postern::agent
