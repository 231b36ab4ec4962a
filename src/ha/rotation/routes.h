#pragma once

#include "auth/router.h"
#include "ha/rotation/ca_rotation.h"
#include "ha/rotation/encryption.h"

namespace postern::rotation {

constexpr std::string_view kCaRotationPath = "/postern/v1/ca-rotation";

// All of it lives on the control loop, and outlives the routes.
struct RotationContext {
  SecretReplicator& replicator;
  CaRotation& authorities;
  Encryption* encryption;  // Null with no Kubernetes.
  const routing::DialDispatcher& dispatcher;
  const std::string& program;
};

// k3s's routes for servers, and Postern's own beside them. They may be served on any loop.
std::vector<auth::Route> routes(const RotationContext& context);

}  // namespace postern::rotation
