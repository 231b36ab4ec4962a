#include "ha/rotation/encryption_poller.h"

#include <filesystem>
#include <utility>

#include "base/crypto.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/text.h"
#include "ha/rotation/encryption_file.h"
#include "ha/rotation/encryption_metrics.h"
#include "kube/kinds.h"
#include "kube/status.h"
#include "net/lines.h"

namespace postern::rotation {
namespace {

using MaybeStored = std::optional<StoredEncryptionFile>;

constexpr size_t kLongestMetric = size_t{1} << 20;
constexpr Duration kTimeForMetrics = 10s;
// An API server renews its identity Lease every ten seconds.
constexpr auto kLivelyIdentity = 40s;

double secondsSince1970(std::chrono::system_clock::time_point time) {
  return toSeconds(time.time_since_epoch());
}

// Blocks.
Result<MaybeStored> readStoredFile(const std::string& path) {
  if (!pathExists(path)) return std::nullopt;
  TRY_ASSIGN(std::string text, readFile(path));
  // After the text, so that a change in between errs towards waiting.
  std::error_code problem;
  const auto written = std::filesystem::last_write_time(path, problem);
  if (problem) return fail(Fault::Internal, "cannot read {}: {}", path, problem.message());
  const Files files{{"EncryptionConfig", std::move(text)}};
  const auto file = EncryptionFile::in(files);
  if (!file) return std::nullopt;
  return StoredEncryptionFile{hashOfEncryptionFile(files),
                              file->isEnabled ? file->keys.front().name : "",
                              secondsSince1970(std::chrono::file_clock::to_sys(written))};
}

std::string nameOf(const json::Value& apiServer) {
  const std::string url = json::text(apiServer, "/url");
  return url.empty() ? "server " + json::text(apiServer, "/server") : "the API server " + url;
}

Task<Result<EncryptionMetrics>> fetchMetrics(kube::Api& api, MaybeStored stored) {
  http::Request request{.target = "/metrics"};
  CO_TRY_ASSIGN(const http::Response response, co_await api.send(std::move(request)));
  if (response.status != 200 || !response.body) {
    const auto body = co_await http::readBody(response.body, kLongestMetric);
    co_return fail(kube::errorIn(response, body.value_or("")));
  }
  EncryptionMetrics metrics(std::move(stored));
  CO_TRY(
      co_await forEachLine(*response.body, kLongestMetric, [&](std::string_view line) -> Result<> {
        metrics.read(line);
        return {};
      }));
  co_return metrics;
}

// Has the API server put an empty Secret through its encryption, which it does even if another
// server's is still there.
Task<Result<>> writeTrialSecret(kube::Api& api) {
  const kube::ObjectName trial{"kube-system", "postern-encryption-trial"};
  json::Object secret{{"metadata", json::Object{{"name", trial.name}}}};
  const auto made =
      co_await api.call("POST", kube::kSecrets.pathIn(trial.inNamespace), std::move(secret));
  if (!made && made.error().fault != Fault::Conflict)
    co_return made.error().within("writing the Secret {}", trial.text());
  const auto deleted = co_await api.call("DELETE", kube::kSecrets.pathOf(trial), json::Object());
  if (deleted || deleted.error().fault == Fault::NotFound) co_return {};
  co_return deleted.error().within("deleting the Secret {}", trial.text());
}

Task<Result<json::Object>> askApiServer(kube::Api api, Result<MaybeStored> stored) {
  CO_TRY(stored);
  for (bool hasWritten = false;; hasWritten = true) {
    CO_TRY_ASSIGN(
        const EncryptionMetrics metrics,
        co_await withTimeout(kTimeForMetrics, "reading its metrics", fetchMetrics(api, *stored)));
    const LoadedFile loaded = metrics.conclude(secondsSince1970(systemNow()));
    if (hasWritten || !loaded.needsWrite) {
      co_return json::Object{{"id", metrics.id()},
                             {"process", metrics.process()},
                             {"hash", loaded.hash},
                             {"error", loaded.problem},
                             {"hasNoFile", loaded.kind == LoadedFile::Kind::None},
                             {"hasUnknownFile", loaded.kind == LoadedFile::Kind::Unknown}};
    }
    CO_TRY(co_await writeTrialSecret(api));
  }
}

}  // namespace

Result<> EncryptionPoller::Outcome::checkAllHave(const std::string& hash) const {
  for (const json::Value& one : apiServers) {
    if (json::text(one, "/hash") == hash) continue;
    const std::string error = json::text(one, "/error");
    return fail(
        Fault::Unavailable, "waiting for {}: {}", nameOf(one),
        error.empty() ? "it has not loaded the present file, which it reads once a minute" : error);
  }
  return {};
}

Result<> EncryptionPoller::Outcome::checkNoneHasFile() const {
  for (const json::Value& one : apiServers) {
    if (json::flag(one, "/hasNoFile")) continue;
    if (json::text(one, "/hash").empty() && !json::flag(one, "/hasUnknownFile"))
      return fail(Fault::Unavailable, "waiting for {}: {}", nameOf(one), json::text(one, "/error"));
    return fail(Fault::Conflict,
                "{} has an encryption file that is not Postern's; to keep its keys, copy it to "
                "server/cred/encryption-config.json on each server",
                nameOf(one));
  }
  return {};
}

Task<json::Array> EncryptionPoller::askOwn() {
  const Result<MaybeStored> stored = co_await disk_.run(std::bind_front(readStoredFile, path_));
  json::Array all;
  for (const auto& [url, sender] : own_) {
    const auto answer = co_await askApiServer(kube::Api(sender), stored);
    json::Object one{{"server", mesh_.own().address.text()}, {"url", url}};
    if (answer) {
      one.insert(answer->begin(), answer->end());
    } else {
      one.insert({{"hash", ""}, {"error", answer.error().message}});
    }
    all.push_back(std::move(one));
  }
  co_return all;
}

Task<EncryptionPoller::Outcome> EncryptionPoller::askAll() {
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
Task<> EncryptionPoller::addUnclaimed(json::Array& apiServers) {
  std::set<std::string> known;
  std::set<std::string> nameless;  // Before 1.34, one that has reloaded nothing has no id.
  for (const json::Value& one : apiServers) {
    // It might be that one, which holds everything up already.
    if (json::text(one, "/hash").empty()) co_return;
    const std::string id = json::text(one, "/id");
    if (id.empty()) nameless.insert(json::text(one, "/process"));
    known.insert(id);
  }
  const auto add = [&](const std::string& name, const std::string& why) {
    apiServers.push_back(json::Object{{"server", ""}, {"url", name}, {"hash", ""}, {"error", why}});
  };
  const auto leases = co_await api_.get(
      fmt::format("{}?labelSelector={}", store::kLeases,
                  percentEncode("apiserver.kubernetes.io/identity=kube-apiserver")));
  if (!leases) co_return add("identities", leases.error().message);
  std::vector<std::string> hosts;
  auto earlier = std::exchange(renewals_, {});
  for (const json::Value& lease : json::items(*leases, "/items")) {
    const std::string name = json::text(lease, "/metadata/name");
    const std::string dated = json::text(lease, "/spec/renewTime");
    Renewal& last = renewals_[name];
    last = earlier[name].dated == dated ? earlier[name] : Renewal{dated, Clock::now()};
    // A fast clock may have dated it in the future, so the silence is measured here too.
    const bool isAlive = parseTime(dated) > wallNow() - kLivelyIdentity &&
                         Clock::now() - last.firstSeen < kLivelyIdentity;
    if (isAlive && !known.contains(sha256(name)))
      hosts.push_back(json::text(lease, "/metadata/labels/kubernetes.io~1hostname"));
  }
  if (hosts.size() <= nameless.size()) co_return;
  add("on " + joinWith(hosts, nameless.empty() ? " and " : " or "),
      "no server has it in --apiserver-url, so its file cannot be checked");
}

}  // namespace postern::rotation
