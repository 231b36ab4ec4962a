#pragma once

#include <memory>

#include "agent/black_hole.h"
#include "agent/inspections.h"
#include "agent/membership.h"
#include "agent/servers.h"
#include "agent/uplink.h"
#include "api_cache/node/local_api.h"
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
  api_cache::Link apiLink{config.apiCache};
  std::unique_ptr<api_cache::LocalApi>
      localApi;  // Null with no cache, and until the node has joined.
  StreamDrainer drainer;
  Inspections inspections;
  podnet::PodNetwork podNetwork{
      {.lan = {config.lanPort,
               [this] {
                 return podnet::lan::Identity{membership->nodeName(), membership->credential()};
               }},
       .cniFolder = config.cniFolder,
       .savesAlways = config.apiCache == api_cache::Mode::Disk,
       .save = [this](std::string text) { return membership->savePodNetwork(std::move(text)); }}};
  Uplink uplink{network, config, servers,
                [this](const Server& server) { return membership->endpointAt(server); }};
  bool hasSentLabelsAndTaints = config.labelsAndTaints.empty();
  TaskSet leadingPods;
};

}  // namespace postern::agent
