#pragma once

#include "nodes/join/server/kubelet_adopter.h"
#include "nodes/join/server/node_admin.h"
#include "nodes/join/server/record_reconciler.h"
#include "nodes/join/server/registrar.h"
#include "nodes/join/server/tls_bootstrap.h"

// nodes/join/server/ is the server's side of joining: it checks a machine's token and password,
// decides whether it may have a node's name, and issues its certificates. The routes parse the
// requests, the classes below act on them, and each loop's KeyRing then checks certificates against
// the records.

namespace postern::join {

// All that happens to a node's name, from its claim to its end. This only wires the classes
// together. Each uses only those above it. It is made on the control loop, and a call may come from
// another only where its comment says so.
class NodeLifecycle {
  const JoinContext context_;
  JoinSlots slots_;

 public:
  NodeLifecycle(JoinContext context, const routing::TunnelRegistry& tunnels,
                RecordReconciler::HasNewestTokens hasNewestTokens);

  Loop& control = context_.control;
  kube::Api* const api = context_.api;
  TokenManager& tokens = context_.tokens;
  const Published<Issuer>& issuer = context_.issuer;

  approval::WaitingRoom room;
  approval::Quarantine quarantine;
  ClaimRules rules;
  ApprovalGate gate;
  JoinJudge joinJudge;
  NodeLabeler labeler;
  ClaimWriter claims;
  Registrar registrar;
  KubeletAdopter adopter;
  TlsBootstrap tlsBootstrap;
  NodeAdmin admin;
  DiskClaims diskClaims;
  RecordReconciler reconciler;
};

}  // namespace postern::join
