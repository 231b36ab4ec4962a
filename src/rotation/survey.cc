#include "rotation/survey.h"

#include "base/encoding.h"
#include "io/lines.h"
#include "kube/status.h"

namespace postern::rotation {
namespace {

constexpr std::string_view kLoadedMetric =
    "apiserver_encryption_config_controller_last_config_info{";
constexpr size_t kLongestMetric = size_t{1} << 20;
constexpr Duration kTimeForMetrics = 10s;
// An API server renews its identity Lease every ten seconds.
constexpr auto kLivelyIdentity = 40s;

// The digest in LABEL="sha256:DIGEST".
std::string digestIn(std::string_view line, std::string_view label) {
  for (const char before : {'{', ','}) {
    if (const auto parts = cut(line, fmt::format("{}{}=\"sha256:", before, label)))
      return std::string(splitAt(parts->second, '"').front());
  }
  return "";
}

std::string nameOf(const json::Value& apiServer) {
  const std::string url = json::text(apiServer, "/url");
  return url.empty() ? "server " + json::text(apiServer, "/server") : "the API server " + url;
}

Task<Result<std::string>> fetchLoadedMetric(kube::Api api) {
  http::Request request{.target = "/metrics"};
  CO_TRY_ASSIGN(const http::Response response, co_await api.send(std::move(request)));
  if (response.status != 200 || !response.body) {
    const auto body = co_await http::readBody(response.body, kLongestMetric);
    co_return fail(kube::errorIn(response, body.value_or("")));
  }
  std::string found;
  CO_TRY(
      co_await forEachLine(*response.body, kLongestMetric, [&](std::string_view line) -> Result<> {
        if (line.starts_with(kLoadedMetric)) found = line;
        return {};
      }));
  if (!found.empty()) co_return found;
  co_return fail(Fault::NotFound,
                 "it has loaded no encryption file; restart it with the flags that `postern "
                 "apiserver-flags` now prints");
}

}  // namespace

Result<> Survey::Outcome::checkAllHave(const std::string& hash) const {
  for (const json::Value& one : apiServers) {
    if (json::text(one, "/hash") == hash) continue;
    const std::string error = json::text(one, "/error");
    return fail(
        Fault::Unavailable, "waiting for {}: {}", nameOf(one),
        error.empty() ? "it has not loaded the present file, which it reads once a minute" : error);
  }
  return {};
}

Result<> Survey::Outcome::checkNoneHasFile() const {
  for (const json::Value& one : apiServers) {
    if (json::flag(one, "/hasNoFile")) continue;
    if (json::text(one, "/hash").empty())
      return fail(Fault::Unavailable, "waiting for {}: {}", nameOf(one), json::text(one, "/error"));
    return fail(Fault::Conflict,
                "{} has an encryption file that is not Postern's; to keep its keys, copy it to "
                "server/cred/encryption-config.json on each server",
                nameOf(one));
  }
  return {};
}

Task<json::Array> Survey::askOwn() {
  json::Array all;
  for (const auto& [url, sender] : own_) {
    const auto line = co_await withTimeout(kTimeForMetrics, "reading its metrics",
                                           fetchLoadedMetric(kube::Api(sender)));
    all.push_back(json::Object{{"server", mesh_.own().address.text()},
                               {"url", url},
                               {"id", digestIn(line.value_or(""), "apiserver_id_hash")},
                               {"hash", digestIn(line.value_or(""), "hash")},
                               {"error", line ? "" : line.error().message},
                               {"hasNoFile", !line && line.error().fault == Fault::NotFound}});
  }
  co_return all;
}

Task<Survey::Outcome> Survey::askAll() {
  std::map<std::string, Result<kube::Api>> others;
  for (const auto& [address, link] : mesh_.links()) {
    others.emplace(
        address.text(),
        link.isUp()
            ? Result<kube::Api>(link.api())
            : fail(Fault::Unavailable,
                   "it is unreachable; start it, or run `postern peer remove {}`", address.text()));
  }
  Outcome outcome{co_await askOwn()};
  for (auto& [server, api] : others) {
    Result<json::Value> answer;
    if (api) answer = co_await api->get(std::string(kEncryptionPath));
    if (!api || !answer || json::items(*answer, "/apiServers").empty()) {
      const std::string why = !api      ? api.error().message
                              : !answer ? answer.error().message
                                        : "it has no API server";
      outcome.apiServers.push_back(
          json::Object{{"server", server}, {"url", ""}, {"hash", ""}, {"error", why}});
      continue;
    }
    for (const json::Value& one : json::items(*answer, "/apiServers"))
      outcome.apiServers.push_back(one);
    outcome.answers[server] = *std::move(answer);
  }
  co_await addUnclaimed(outcome.apiServers);
  co_return outcome;
}

// One that no server forwards to reads and writes Secrets all the same.
Task<> Survey::addUnclaimed(json::Array& apiServers) {
  std::set<std::string> known;
  for (const json::Value& one : apiServers) known.insert(json::text(one, "/id"));
  if (known.contains("")) co_return;  // It might be that one, which holds everything up already.
  const auto add = [&](const std::string& name, const std::string& why) {
    apiServers.push_back(json::Object{{"server", ""}, {"url", name}, {"hash", ""}, {"error", why}});
  };
  const auto leases = co_await api_.get(
      fmt::format("{}?labelSelector={}", store::kLeases,
                  percentEncode("apiserver.kubernetes.io/identity=kube-apiserver")));
  if (!leases) co_return add("identities", leases.error().message);
  for (const json::Value& lease : json::items(*leases, "/items")) {
    const bool isAlive =
        parseTime(json::text(lease, "/spec/renewTime")) > wallNow() - kLivelyIdentity;
    if (!isAlive || known.contains(sha256(json::text(lease, "/metadata/name")))) continue;
    add("on " + json::text(lease, "/metadata/labels/kubernetes.io~1hostname"),
        "no server has it in --apiserver-url, so its file cannot be checked");
  }
}

}  // namespace postern::rotation
