#include "gateway/audit/trail.h"

#include "auth/holder.h"
#include "base/json_size.h"
#include "base/text.h"
#include "gateway/audit/secrets.h"

namespace postern::gateway::audit {
namespace {

constexpr size_t kLongestUserAgent = 1024;
constexpr size_t kMostClaimedSources = 16;
constexpr size_t kLongestTextOfUnauthenticated = 512;

// Only the last is known; a client can claim any others.
std::vector<std::string> sourcesOf(const Exchange& exchange) {
  std::vector<std::string> sources;
  for (const auto claim : splitList(exchange.request.headers.get("x-forwarded-for"))) {
    const auto address = Ip::parse(claim);
    if (address && sources.size() < kMostClaimedSources) sources.push_back(address->text());
  }
  const std::string& known = exchange.caller.peer.address.host;
  if (!known.empty() && (sources.empty() || sources.back() != known)) sources.push_back(known);
  return sources;
}

std::string ownerOfEvents(const Exchange& exchange) {
  using enum auth::Caller::Proof;
  const auth::Caller& caller = exchange.caller;
  if (caller.proof == None) return "callers with no credentials";
  // A front proxy's users share its connections, but need not share this.
  return caller.proof == FrontProxy ? "user " + caller.user->name : auth::holderOf(caller).name;
}

// Text that the caller chose, cut short if anyone could be that caller.
std::string bounded(const Exchange& exchange, const std::string& text) {
  const bool isUnauthenticated = exchange.caller.proof == auth::Caller::Proof::None;
  return isUnauthenticated && text.size() > kLongestTextOfUnauthenticated
             ? text.substr(0, kLongestTextOfUnauthenticated) + "..."
             : text;
}

json::Object objectReference(const Exchange& exchange) {
  const kube::RequestInfo& info = exchange.info;
  json::Object reference;
  const auto add = [&](std::string_view key, const std::string& value) {
    if (!value.empty()) reference[key] = bounded(exchange, value);
  };
  add("resource", info.resource);
  add("namespace", info.inNamespace);
  add("name", info.name);
  add("apiGroup", info.group);
  add("apiVersion", info.version);
  add("subresource", info.subresource);
  return reference;
}

// An event on its way to the log's thread, where the bodies are parsed.
struct Draft {
  std::string operator()() {
    if (request) attach(request->toJson(coverage.omitsManagedFields), "request");
    if (response) {
      auto value = response->toJson(coverage.omitsManagedFields);
      if (value && json::text(*value, "/kind") == "Status") explainStatus(*value);
      if (coverage.level == Level::RequestResponse) attach(std::move(value), "response");
    }
    if (!annotations.empty()) event["annotations"] = std::move(annotations);
    return json::serialize(event);
  }

  void attach(Result<json::Value> body, std::string_view side) {
    if (body) {
      event[fmt::format("{}Object", side)] = *std::move(body);
    } else {
      annotations[fmt::format("postern/{}-body", side)] = body.error().message;
    }
  }

  void explainStatus(const json::Value& status) {
    json::Object* outcome = event["responseStatus"].if_object();
    for (const std::string key : {"status", "message", "reason"}) {
      const std::string text = json::text(status, "/" + key);
      if (outcome != nullptr && !text.empty()) (*outcome)[key] = text;
    }
  }

  json::Object event;
  json::Object annotations;
  Coverage coverage;
  std::optional<Body> request;
  std::optional<Body> response;
};

}  // namespace

std::shared_ptr<Trail> Trail::begin(const Log& log, const Exchange& exchange) {
  const auth::User nobody;
  const Coverage coverage =
      log.policy.coverageOf(exchange.reachedAudit ? *exchange.caller.user : nobody, exchange.info);
  if (coverage.level == Level::None) return nullptr;
  return std::make_shared<Trail>(*log.lines, coverage, exchange);
}

Trail::Trail(LineLog& lines, Coverage coverage, const Exchange& exchange)
    : lines_(lines),
      coverage_(coverage),
      exchange_(exchange),
      owner_(ownerOfEvents(exchange)),
      received_(systemNow() - (Clock::now() - exchange.arrived)),
      sources_(sourcesOf(exchange)),
      userAgent_(exchange.request.headers.get("user-agent").substr(0, kLongestUserAgent)) {}

void Trail::capture(http::Request& request) {
  if (coverage_.level >= Level::Request) requestBody_ = copyOf(request.body);
}

void Trail::capture(http::Response& response) {
  // A failure's message is logged at every level.
  if (coverage_.level == Level::RequestResponse || response.status >= 400) {
    responseBody_ = copyOf(response.body);
  }
  noteRefusal(response);
}

void Trail::noteRefusal(const http::Response& response) {
  if (response.isRefusal()) refusal_ = printable(response.reason);
}

std::shared_ptr<const Body> Trail::copyOf(std::unique_ptr<Source>& body) const {
  if (!body) return nullptr;
  if (bodiesMayHoldSecrets(exchange_)) return Body::omitted("it may hold a secret");
  if (exchange_.info.isLongRunning) return Body::omitted("it is a stream");
  return Body::capture(body);
}

bool Trail::record(Stage stage, int status) {
  if (coverage_.omittedStages[std::to_underlying(stage)]) return true;
  Draft draft{.event = event(stage), .coverage = coverage_};
  size_t size = 0;
  if (status != 0) {
    json::Object outcome{{"metadata", json::Object()}, {"code", status}};
    if (status >= 400) outcome["status"] = "Failure";
    if (!refusal_.empty()) outcome["message"] = refusal_;
    draft.event["responseStatus"] = std::move(outcome);
  }
  for (const auto& [key, value] : exchange_.annotations)
    draft.annotations[key] = bounded(exchange_, value);
  if (stage == Stage::ResponseComplete || stage == Stage::Panic) {
    if (!exchange_.completion.delivered) draft.annotations["postern/aborted"] = "true";
    if (requestBody_) size += draft.request.emplace(*requestBody_).text.size();
    if (responseBody_) size += draft.response.emplace(*responseBody_).text.size();
  }
  size += json::bytesHeld(draft.event) + json::bytesHeld(draft.annotations);
  return lines_.write(size, std::move(draft), owner_);
}

json::Object Trail::event(Stage stage) const {
  const http::Request& request = exchange_.request;
  const kube::RequestInfo& info = exchange_.info;
  // A path that was refused has no reading.
  const bool read = !info.path.empty();
  const std::string target = request.isConnect() ? info.path : withoutSecrets(request.target);
  json::Object event{
      {"kind", "Event"},
      {"apiVersion", "audit.k8s.io/v1"},
      {"level", kLevelNames[std::to_underlying(coverage_.level)]},
      {"auditID", exchange_.auditId},
      {"stage", kStageNames[std::to_underlying(stage)]},
      {"requestURI", bounded(exchange_, target)},
      {"verb", bounded(exchange_, read ? info.verb : lowerCase(request.method))},
      {"user", exchange_.reachedAudit ? exchange_.caller.user->toJson() : json::Object()}};
  if (exchange_.impersonation) event["impersonatedUser"] = exchange_.user().toJson();
  if (!sources_.empty()) event["sourceIPs"] = json::arrayOf(sources_);
  if (!userAgent_.empty()) event["userAgent"] = userAgent_;
  if (info.isResource) event["objectRef"] = objectReference(exchange_);
  event["requestReceivedTimestamp"] = formatMicroTime(received_);
  event["stageTimestamp"] = formatMicroTime(systemNow());
  return event;
}

}  // namespace postern::gateway::audit
