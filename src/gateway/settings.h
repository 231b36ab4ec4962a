#pragma once

#include <string>
#include <vector>

#include "base/address.h"
#include "base/time.h"
#include "gateway/shared_watches/read.h"

namespace postern::gateway {

enum class Forwarding : uint8_t { FrontProxy, Impersonation };

// What the user chooses about the gateway. docs/reference/gateway.md explains each.
struct Settings {
  Forwarding forwarding = Forwarding::FrontProxy;
  bool allowsAnonymous = true;
  bool preauthorizes = false;
  Duration reviewLifetime = 10s;
  std::vector<shared_watches::Resource> sharedResources;

  size_t mostConnections = 1'000'000;
  size_t mostUnauthenticated = 4096;
  size_t mostUpgrades = 100'000;
  std::vector<Cidr> proxyProtocolFrom;
  Duration requestTimeout = 60s;
  size_t readSeats = 400;
  size_t writeSeats = 200;
  size_t longRunningPerUser = 16'384;
  size_t largestBody = size_t{3} << 20;

  double goawayChance = 0;
  std::vector<std::string> corsOrigins;
  std::string strictTransportSecurity;
};

}  // namespace postern::gateway
