#include "tenant/proxy/handlers.h"
#include "tenant/proxy/rules/node_diff.h"

namespace postern::tenant::proxy {
namespace {

Task<Result<json::Value>> patchOfDiff(const NodeDiff& diff, const json::Value& hostNode) {
  co_return diff.patchFor(hostNode);
}

Task<Result<>> writeToHost(Clusters& clusters, const std::string& path, const NodeDiff& diff) {
  CO_TRY(co_await kube::patchLocked(clusters.host, path,
                                    std::bind_front(patchOfDiff, std::cref(diff))));
  if (json::Value patch = diff.statusPatch(); !patch.is_null()) {
    CO_TRY(co_await clusters.host.call("PATCH", path + "/status", std::move(patch),
                                       "application/merge-patch+json"));
  }
  co_return {};
}

}  // namespace

// The host first: if either write fails, the same request makes the same change again.
Reply changeNode(Clusters& clusters, auth::Call& call) {
  const std::string& node = call.info.name;
  // The tenant can make a Node under any name, and that gives it no say over the host's.
  if (!clusters.syncer.nodes().contains(node)) co_return co_await passThrough(clusters, call);
  const std::string path = kube::kNodes.pathOf({"", node});
  CO_TRY_ASSIGN(const Question write, co_await readWrite(call));
  CO_TRY_ASSIGN(const json::Value before, co_await clusters.tenant.get(path));
  CO_TRY_ASSIGN(const Answer trial, co_await askAsCaller(clusters, call, asDryRun(write)));
  if (trial.status / 100 != 2) co_return trial.toResponse();
  CO_TRY_ASSIGN(const json::Value after, json::parse(trial.body));
  if (kube::versionOf(after) != kube::versionOf(before))
    co_return fail(Fault::Conflict, "node {} has been modified meanwhile; try again", node);
  CO_TRY_ASSIGN(const NodeDiff diff,
                NodeDiff::between(before, after, clusters.syncSettings.protectedTaints));
  if (!diff.empty()) {
    const auto written = co_await writeToHost(clusters, path, diff);
    if (!written) co_return fail(hostFailure(written.error(), "change node " + node));
  }
  co_return co_await passOn(clusters, call, write);
}

}  // namespace postern::tenant::proxy
