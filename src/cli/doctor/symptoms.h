#pragma once

#include "base/error.h"

namespace postern::doctor {

// What the words of a failed request show. The API server passes on a kubelet's, an agent's or a
// server's error only as text, one inside another, so several may hold at once. Each only picks a
// remedy to print.
struct Symptoms {
  explicit Symptoms(const Error& error);

  // In Postern's words.
  bool reachedPostern;  // The refusal of port 0, which no other program gives.
  bool leadsToOtherNode;
  bool wasDialledDirectly;
  bool agentForbidsPort;
  bool needsAdministrator;
  // In the API server's.
  bool lacksRight;
  bool certificateIsRefused;
  bool certificateLacksName;
  bool egressSocketIsShut;
  bool dialFailed;
  // k3s passes a route that it lacks on to its API server, whose refusal names the path.
  bool namesPosternsRoute;
};

}  // namespace postern::doctor
