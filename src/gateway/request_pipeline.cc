#include "gateway/request_pipeline.h"

#include "gateway/filters/filters.h"
#include "kube/yaml.h"

namespace postern::gateway {
namespace {

std::unique_ptr<auth::Reviewer> reviewerOver(Pool* pool, const Setup& setup) {
  if (pool == nullptr) return nullptr;
  return std::make_unique<auth::Reviewer>(pool->sender(), setup.pools->reviews);
}

}  // namespace

Result<audit::Policy> loadAuditPolicy(const std::string& path) {
  if (path.empty()) return audit::Policy::ofAllMetadata();
  kube::KeyLines lines;
  TRY_ASSIGN(const json::Value document, kube::loadYaml(path, &lines));
  auto policy = audit::Policy::parse(document, lines);
  if (!policy) return policy.error().within("{}", path);
  return policy;
}

Result<> Setup::openAuditLog(const LineLog::Options& file, audit::Policy policy, bool isStrict) {
  if (file.path.empty()) return {};
  auto lines = LineLog::open("audit", file);
  if (!lines) return lines.error().within("--audit-log-path");
  auditLog = std::make_unique<audit::Log>(std::move(policy), *std::move(lines), isStrict);
  return {};
}

Result<> Setup::openAccessLog(const std::string& path) {
  if (path.empty()) return {};
  auto lines = LineLog::open("access", {path});
  if (!lines) return lines.error().within("--access-log");
  accessLog = *std::move(lines);
  return {};
}

void Setup::report(metrics::Report& report) const {
  pools->report(report);
  if (auditLog) auditLog->report(report);
  if (accessLog) accessLog->report(report);
}

auth::Authorizer allAuthorizers(auth::Reviewer* reviewer) {
  std::vector<auth::Authorizer> all{auth::allowMasters};
  if (reviewer != nullptr) {
    all.emplace_back(std::bind_front(&auth::Reviewer::reviewAccess, reviewer));
  }
  return auth::unionOf(std::move(all));
}

std::vector<Filter> RequestPipeline::allFilters(const Setup& setup, Nodes* nodes) {
  using std::bind_front;
  using std::ref;
  const Settings& settings = setup.settings;
  const audit::Log* auditLog = setup.auditLog.get();
  // A tenant's pipeline completes some requests with no word from the API server.
  const bool isCheckedAgain = nodes != nullptr && settings.forwarding == Forwarding::FrontProxy;
  return {
      {"lobby", filters::memoryLimit},
      {"audit_id", filters::auditId},
      {"observe", ref(observe_)},
      {"response_headers", bind_front(filters::responseHeaders, settings.strictTransportSecurity)},
      {"warnings", filters::warnings},
      {"goaway", bind_front(filters::goaway, settings.goawayChance)},
      {"audit_refusals", bind_front(filters::auditRefusals, auditLog)},
      {"recovery", filters::recovery},
      {"request_info", bind_front(filters::requestInfo, ref(routes_))},
      {"trace_context", filters::traceContext},
      {"cors", setup.cors},
      {"egress_dials", bind_front(filters::egressDials, ref(*setup.egressDials), nodes)},
      {"drain", ref(drain_)},
      {"deadline", bind_front(filters::deadline, settings.requestTimeout)},
      {"authentication", bind_front(filters::authentication, ref(authenticator_))},
      {"audit", bind_front(filters::audit, auditLog)},
      {"impersonation", bind_front(filters::impersonation, ref(authorizer_), isCheckedAgain)},
      {"body_limit", bind_front(filters::bodyLimit, settings.largestBody)},
      {"pod_node", bind_front(filters::podNode, nodes)},
      {"fairness", ref(fairness_)},
      {"authorization",
       bind_front(filters::authorization, ref(authorizer_), settings.preauthorizes)},
      {"kubelet_route", ref(kubeletRoute_)},
      {"away_node", bind_front(filters::awayNode, ref(authorizer_), nodes)},
      {"pod_streams", bind_front(filters::podStreams, ref(*setup.egressDials))},
  };
}

RequestPipeline::RequestPipeline(const Setup& setup, Pool* pool, auth::Authenticator::Vouch vouch,
                                 auth::Authenticator::CheckBootstrapToken checkBootstrapToken,
                                 std::vector<auth::Route> routes, Nodes* nodes)
    : reviewer_(reviewerOver(pool, setup)),
      authenticator_({setup.joinPasswords, std::move(vouch), std::move(checkBootstrapToken),
                      setup.agents, reviewer_.get(), setup.settings.allowsAnonymous}),
      authorizer_(allAuthorizers(reviewer_.get())),
      routes_(std::move(routes)),
      observe_(setup.accessLog.get()),
      fairness_(setup.settings, *setup.pools),
      kubeletRoute_(pool, setup.settings.forwarding, authorizer_, nodes),
      chain_(allFilters(setup, nodes)) {}

void RequestPipeline::report(metrics::Report& report) const {
  chain_.report(report);
  observe_.report(report);
  if (reviewer_) reviewer_->report(report);
}

}  // namespace postern::gateway
