#include "tenant/proxy/reviews.h"

#include "base/crypto.h"
#include "base/encoding.h"
#include "base/json_edit.h"
#include "base/log.h"
#include "base/text.h"
#include "tenant/proxy/handlers.h"
#include "tenant/quota.h"
#include "tenant/sync/metadata.h"

namespace postern::tenant::proxy {
namespace {

sync::Write writeIn(json::Value& request) {
  sync::Write write{
      json::text(request, "/resource/group"), json::text(request, "/resource/resource"),
      json::text(request, "/subResource"),    std::move(request.at("object")),
      json::at(request, "/oldObject"),        json::flag(request, "/dryRun")};
  if (json::at(write.object, "/metadata").is_object() && !json::text(request, "/namespace").empty())
    json::put(write.object, "/metadata/namespace", json::at(request, "/namespace"));
  return write;
}

// The options as the tenant's mutating webhooks have left them.
std::string queryOf(const json::Value& options) {
  std::vector<std::string> parts;
  for (const std::string key : {"stdin", "stdout", "stderr", "tty"}) {
    if (json::flag(options, "/" + key)) parts.push_back(key + "=true");
  }
  if (const std::string container = json::text(options, "/container"); !container.empty())
    parts.push_back("container=" + percentEncode(container));
  for (const std::string& word : json::texts(options, "/command"))
    parts.push_back("command=" + percentEncode(word));
  for (const json::Value& port : json::items(options, "/ports"))
    parts.push_back(fmt::format("ports={}", json::number(port, "")));
  return "?" + joinWith(parts, "&");
}

std::string noteStream(Clusters& clusters, const json::Value& options) {
  const std::string key = toHex(randomBytes(16));
  std::string query = queryOf(options);
  const size_t weight = query.size() + 256;
  clusters.admittedStreams.put(key, std::move(query), Clock::now(), weight);
  return fmt::format("{}{}", kAdmittedAs, key);
}

// A write that the host could not be asked about is stored, and its Events tell of it later.
Result<> asVerdict(const Result<>& vetted, const sync::Write& write) {
  if (vetted) return {};
  const Error& error = vetted.error();
  // A refusal that names Postern's account is about that account's rights.
  if (error.message.contains("system:serviceaccount:"))
    return fail(hostFailure(error, "take " + write.resource));
  if (error.fault == Fault::Forbidden || error.fault == Fault::Invalid) return vetted;
  log::debug("cannot vet {} {}: {}", write.resource, kube::nameOf(write.object).text(),
             error.message);
  return {};
}

Task<Result<>> mutate(Clusters& clusters, sync::Write& write) {
  if (write.resource == kube::kPods.plural) {
    json::forEach(write.object, "/spec",
                  [&](json::Value& spec) { addDefaultResources(spec, clusters.tenantSpec); });
    co_return {};
  }
  // A Service is vetted here, before the API server has pretended to allocate for it.
  CO_TRY_ASSIGN(const bool isReserved, co_await reserveAddresses(clusters, write));
  if (isReserved) co_return {};
  sync::Write named = write;
  if (kube::nameOf(named.object).name.empty())
    json::put(named.object, "/metadata/name", json::Value("trial-" + toHex(randomBytes(4))));
  co_return asVerdict(co_await clusters.syncer.vet(named), write);
}

// Of what a pod can run without. To refuse these would refuse most charts.
json::Array warningsAbout(const Clusters& clusters, const sync::Write& write) {
  const bool mayBeMeantForHost = write.resource == kube::kServices.plural ||
                                 write.resource == kube::kPods.plural ||
                                 write.resource == kube::kClaims.plural;
  json::Array warnings;
  const auto keys = sync::annotationsLeftOut(clusters.syncSettings, write.object);
  if (mayBeMeantForHost && !keys.empty())
    warnings.emplace_back("the host's controllers do not see these annotations: " +
                          joinWith(keys, ", "));
  const bool hasFullName =
      !json::text(write.object, "/spec/subdomain").empty() || write.resource == "statefulsets";
  if (hasFullName && clusters.syncSettings.hostsImage.empty())
    warnings.emplace_back(
        "`hostname -f` lacks the subdomain, unless the host's operator gives --hosts-image");
  return warnings;
}

std::string patchFor(const json::Value& object) {
  json::Array steps;
  for (const std::string_view path : {"/spec", "/metadata/name"}) {
    if (const json::Value& value = json::at(object, path); !value.is_null())
      steps.push_back(json::Object{{"op", "add"}, {"path", path}, {"value", value}});
  }
  return toBase64(json::serialize(steps));
}

}  // namespace

Task<json::Value> answerReview(Clusters& clusters, json::Value review, bool mutates) {
  json::Value& request = review.at("request");
  sync::Write write = writeIn(request);
  json::Object response{{"uid", json::at(request, "/uid")}};
  Result<> verdict;
  if (json::text(request, "/operation") == "CONNECT") {
    response["warnings"] = json::arrayOf({noteStream(clusters, write.object)});
  } else if (mutates) {
    verdict = co_await mutate(clusters, write);
    if (verdict) response.insert({{"patchType", "JSONPatch"}, {"patch", patchFor(write.object)}});
  } else {
    verdict = asVerdict(co_await clusters.syncer.vet(write), write);
  }
  if (verdict && !response.contains("warnings"))
    response["warnings"] = warningsAbout(clusters, write);
  response["allowed"] = verdict.has_value();
  if (!verdict) {
    // Kubernetes gives 422 for an invalid object, and the host may find it so before the tenant.
    const Fault fault = verdict.error().fault;
    response["status"] =
        json::Object{{"code", fault == Fault::Invalid ? 422 : http::statusOf(fault)},
                     {"message", readable(verdict.error().message, 4096)}};
  }
  co_return json::Object{{"apiVersion", "admission.k8s.io/v1"},
                         {"kind", "AdmissionReview"},
                         {"response", std::move(response)}};
}

}  // namespace postern::tenant::proxy
