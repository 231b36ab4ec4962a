#include "base/text.h"
#include "kube/status.h"
#include "net/http/query.h"
#include "net/lines.h"
#include "tenant/proxy/handlers.h"
#include "tenant/proxy/rules/kubelet_reports.h"
#include "tenant/proxy/rules/serving_names.h"

namespace postern::tenant::proxy {
namespace {

constexpr Duration kTimeForScrape = 30s;

Result<> checkServed(const Clusters& clusters, const auth::Call& call, const std::string& node,
                     std::string_view path) {
  if (kubeletSubresourceOf(path).empty() || call.request.method != "GET" ||
      call.request.isUpgrade()) {
    return fail(Fault::Forbidden,
                "a virtual cluster's kubelets serve only GET of /stats/summary, /metrics, "
                "/metrics/cadvisor, /metrics/probes and /metrics/resource");
  }
  if (!clusters.tenantSpec.servesKubeletMetrics) {
    return fail(Fault::Forbidden,
                "kubelet metrics are off for this tenant; the host's operator can turn them on "
                "with `postern tenant init --kubelet-metrics`");
  }
  // Not by the tenant's own Nodes, which it can make under any name.
  if (clusters.syncer.nodes().contains(node)) return {};
  return fail(Fault::NotFound, "nodes \"{}\" not found", printable(node, 253));
}

Reply fetchFiltered(Clusters& clusters, std::string target, bool isSummary) {
  const FindOwner findOwner = std::bind_front(&sync::Syncer::ownerOf, &clusters.syncer);
  if (isSummary) {
    CO_TRY_ASSIGN(const json::Value summary, co_await clusters.host.get(std::move(target)));
    co_return kube::jsonResponse(filterSummary(summary, findOwner));
  }
  http::Request request{.target = std::move(target), .headers = {{"accept", "text/plain"}}};
  CO_TRY_ASSIGN(const http::Response reply, co_await clusters.host.send(std::move(request)));
  if (reply.status != 200 || !reply.body) {
    const auto body = co_await http::readBody(reply.body, http::kSmallMessage);
    co_return fail(kube::errorIn(reply, body.value_or("")));
  }
  MetricsFilter filter(findOwner);
  const auto take = [&](std::string_view line) -> Result<> {
    filter.add(line);
    if (filter.text().size() <= kube::kLargestReply) return {};
    return fail(Fault::TooLarge, "the metrics are larger than {} bytes", kube::kLargestReply);
  };
  CO_TRY(co_await forEachLine(*reply.body, http::kSmallMessage, take));
  co_return http::Response::of(200, "text/plain; version=0.0.4; charset=utf-8", filter.text());
}

// The node and the path have been checked. Nothing else of the caller's goes to the host.
Reply scrape(Clusters& clusters, const auth::Call& call, std::string node, std::string path) {
  const auto seat = co_await clusters.scrapes.take(call.user().name);
  if (!seat) co_return seat.error().within("too many scrapes of kubelets are under way");
  const bool isSummary = kubeletSubresourceOf(path) == "stats";
  const bool isBrief =
      isSummary && http::Query(call.request.target).get("only_cpu_and_memory") == "true";
  const std::string target = fmt::format("{}/proxy{}{}", kube::kNodes.pathOf({"", node}), path,
                                         isBrief ? "?only_cpu_and_memory=true" : "");
  auto response = co_await withTimeout(kTimeForScrape, "the scrape",
                                       fetchFiltered(clusters, target, isSummary));
  if (response) co_return response;
  co_return fail(hostFailure(response.error(), fmt::format("read {} of node {}", path, node)));
}

}  // namespace

Reply proxyToKubelet(Clusters& clusters, auth::Call& call) {
  const std::string prefix = fmt::format("/api/v1/nodes/{}/proxy", call.info.name);
  const std::string path =
      call.info.path.starts_with(prefix) ? call.info.path.substr(prefix.size()) : "";
  std::string node = call.info.name;
  if (node.starts_with("https:")) node.erase(0, node.find(':') + 1);
  if (node.ends_with(fmt::format(":{}", tenant::kKubeletPort))) node.erase(node.rfind(':'));
  CO_TRY(checkServed(clusters, call, node, path));
  CO_TRY_ASSIGN(const Admission admission, co_await admitNodeProxy(clusters, call, node, path));
  if (!admission.admits) co_return admission.answer.toResponse();
  CO_TRY_ASSIGN(http::Response response, co_await scrape(clusters, call, node, path));
  admission.answer.addWarningsTo(response);
  co_return response;
}

Reply answerAsKubelet(Clusters& clusters, auth::Call& call) {
  const std::string node =
      kubeletAt(call.request.authority, clusters.tenantSpec, clusters.syncer.nodes()).value_or("");
  CO_TRY(checkServed(clusters, call, node, call.info.path));
  co_return co_await scrape(clusters, call, node, call.info.path);
}

}  // namespace postern::tenant::proxy
