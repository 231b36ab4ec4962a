#include "api_cache/node/question.h"

#include <utility>
#include <vector>

#include "base/crypto.h"
#include "base/encoding.h"
#include "base/text.h"
#include "net/http/query.h"

namespace postern::api_cache {
namespace {

// A list is `as=PartialObjectMetadataList`, and its watch `as=PartialObjectMetadata`.
std::string acceptOfBoth(std::string accept) {
  for (size_t at = 0; (at = accept.find("List;", at)) != std::string::npos;) accept.erase(at, 4);
  return accept;
}

bool isOfMoment(const kube::RequestInfo& info) {
  return info.group.ends_with("metrics.k8s.io") || info.resource == "leases";
}

}  // namespace

Result<Question> Question::of(Caller caller, const http::Request& request) {
  TRY_ASSIGN(kube::RequestInfo info, kube::RequestInfo::parse(request.method, request.target));
  std::string impersonated;
  for (const auto [name, value] : request.headers) {
    if (name.starts_with("impersonate-")) impersonated += fmt::format("{}: {}\n", name, value);
  }
  if (!impersonated.empty()) caller.name = "pod " + sha256(caller.name + "\n" + impersonated);
  const http::Query query(request.target);
  const auto seconds = parseNumber<uint32_t>(query.get("timeoutSeconds").value_or("")).value_or(0);
  return Question{std::move(caller),
                  std::move(info),
                  joinWith(request.headers.all("accept"), ","),
                  request.target,
                  std::string(query.get("resourceVersion").value_or("")),
                  std::string(query.get("continue").value_or("")),
                  query.get("resourceVersionMatch") == "Exact",
                  query.get("sendInitialEvents") == "true",
                  seconds > 0 ? std::optional<Duration>(seconds * 1s) : std::nullopt};
}

std::string Question::resourcePrefix() const {
  return percentEncode(info.resource) + " " + percentEncode(info.group) + " " +
         percentEncode(info.version) + "\n";
}

std::string Question::callersPrefix() const {
  return fmt::format("{}{}\n{}\n", resourcePrefix(), caller.name,
                     sha256(acceptOfBoth(accept)).substr(0, 32));
}

std::string Question::key() const {
  if (!info.isResource) return callersPrefix() + percentEncode(info.path);
  if (info.verb != "list" && info.verb != "watch") return keyOfObject(objectKey());
  // The name is there for /watch/pods/NAME, which has no selector.
  return fmt::format("{}all {} {} {} {}", callersPrefix(), percentEncode(info.inNamespace),
                     percentEncode(info.name), percentEncode(info.labelSelector),
                     percentEncode(info.fieldSelector));
}

std::string Question::keyOfObject(std::string_view objectKey) const {
  return callersPrefix() + "one " + percentEncode(objectKey);
}

std::string Question::objectKey() const {
  const bool hasNamespace = !info.inNamespace.empty() && info.resource != "namespaces";
  return hasNamespace ? info.inNamespace + "/" + info.name : info.name;
}

std::string_view Question::nameInKey(std::string_view key) {
  const std::vector<std::string_view> words = splitAt(splitAt(key, '\n').back(), ' ');
  if (words.front() == "all") return words.at(2);
  return cut(words.back(), "%2F").value_or(std::pair("", words.back())).second;
}

// The kubelet asks for some things only as it starts, so those stay. A token may last a day.
Duration Question::lifetime() const {
  if (info.resource == "secrets" || info.resource == "configmaps")
    return info.verb == "get" ? 26h : 1h;
  const bool isOfOnePod = info.verb != "list" && info.verb != "watch" &&
                          (info.resource == "pods" || info.resource == "serviceaccounts");
  return caller.name.starts_with("pod ") || isOfOnePod ? 26h : 0h;
}

bool Question::is(std::string_view verb, std::string_view coreResource) const {
  return info.verb == verb && info.group.empty() && info.resourcePath() == coreResource;
}

bool Question::isPlainRead() const {
  if (!info.isResource) {
    // Not health, metrics or Postern's own routes, which are of the moment.
    const bool isDiscovery = info.path == "/version" || info.path.starts_with("/api");
    return info.verb == "get" && isDiscovery;
  }
  return (info.verb == "get" || info.verb == "list" || info.verb == "watch") &&
         info.subresource.empty() && !info.connects && !isOfMoment(info) &&
         !accept.contains("as=Table");
}

bool Question::changesObject() const {
  const bool writes = info.verb == "create" || info.verb == "update" || info.verb == "patch" ||
                      info.verb == "delete";
  return writes && info.isResource && !isOfMoment(info) && !http::Query(target).get("dryRun") &&
         (info.subresource.empty() || info.subresource == "status");
}

}  // namespace postern::api_cache
