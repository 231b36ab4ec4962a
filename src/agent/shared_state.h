#pragma once

#include <memory>

#include "agent/black_hole.h"
#include "agent/inspections.h"
#include "agent/membership.h"
#include "agent/servers.h"
#include "agent/uplink.h"
#include "net/stream_drainer.h"
#include "podnet/node/pod_network.h"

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
  podnet::PodNetwork podNetwork{
      {.lan = {config.lanPort,
               [this] {
                 return podnet::lan::Identity{membership->nodeName(), membership->credential()};
               }},
       .cniFolder = config.cniFolder,
       .save = [this](std::string text) { return membership->savePodNetwork(std::move(text)); }}};
  Uplink uplink{network, config, servers,
                [this](const Server& server) { return membership->endpointAt(server); }};
  bool hasSentLabelsAndTaints = config.labelsAndTaints.empty();
};

}  // namespace postern::agent
