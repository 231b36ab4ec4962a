#include "nodes/join/server/node_lifecycle.h"

#include <utility>

namespace postern::join {

NodeLifecycle::NodeLifecycle(JoinContext context, const routing::TunnelRegistry& tunnels,
                             RecordReconciler::HasNewestTokens hasNewestTokens)
    : context_(std::move(context)),
      room(api, context_.claimLifetime),
      quarantine(context_.records, context_.table, api, context_.admission == Admission::Checks),
      rules(context_, quarantine),
      gate(context_, room),
      joinJudge(context_, slots_, rules, gate),
      labeler(context_, slots_, quarantine),
      claims(context_, rules, joinJudge, labeler, room, quarantine),
      registrar(context_, slots_, rules, gate, joinJudge, claims),
      adopter(context_, slots_, rules, quarantine),
      tlsBootstrap(context_, gate, room, quarantine),
      admin(context_, rules, gate, room),
      diskClaims(context_, rules, labeler),
      reconciler(context_, claims, diskClaims, quarantine, tunnels, std::move(hasNewestTokens)) {}

}  // namespace postern::join
