#include "base/encoding.h"
#include "base/text.h"
#include "kube/status.h"
#include "net/http/query.h"
#include "tenant/proxy/handlers.h"
#include "tenant/proxy/reviews.h"

namespace postern::tenant::proxy {
namespace {

// Only what the stream's two ends must agree on crosses between the clusters, in either direction.
void copyStreamHeaders(const http::Headers& from, http::Headers& to, bool upgrades) {
  for (const auto& [name, value] : from) {
    if (name.starts_with("sec-websocket-") || name == "x-stream-protocol-version" ||
        (upgrades && name == "upgrade")) {
      to.add(name, value);
    }
  }
  if (upgrades) to.add("connection", "Upgrade");
}

// Never left to the host, which may have added containers.
Result<std::string> chooseContainer(const json::Value& pod, std::string_view asked) {
  const std::string name = json::text(pod, "/metadata/name");
  if (asked.empty() && json::items(pod, "/spec/containers").size() == 1)
    return json::text(pod, "/spec/containers/0/name");
  std::vector<std::string> all;
  for (const std::string_view list :
       {"/spec/containers", "/spec/initContainers", "/spec/ephemeralContainers"}) {
    for (const json::Value& container : json::items(pod, list))
      all.push_back(json::text(container, "/name"));
  }
  if (std::ranges::count(all, asked) > 0) return std::string(asked);
  if (!asked.empty()) {
    return fail(Fault::Invalid, "container {} is not valid for pod {}", printable(asked, 80), name);
  }
  return fail(Fault::Invalid, "a container name must be specified for pod {}, choose one of: [{}]",
              name, joinWith(all, " "));
}

// Read afresh: two of the tenant's pods can have one name on the host, and a name can be reused.
Task<Result<ObjectName>> findCopyOf(Clusters& clusters, const json::Value& pod,
                                    std::string container) {
  const tenant::Owner owner{kube::nameOf(pod), json::text(pod, "/metadata/uid")};
  const ObjectName onHost = clusters.names.onHost(owner.name);
  const auto copy = co_await clusters.host.get(kube::kPods.pathOf(onHost));
  if (!copy && copy.error().fault != Fault::NotFound)
    co_return fail(hostFailure(copy.error(), "find pod " + owner.name.text()));
  if (copy && clusters.names.ownerOf(*copy) == owner) {
    const std::string own = kube::annotationOf(*copy, tenant::kContainersAnnotation);
    if (container.empty() || std::ranges::count(splitList(own), container) > 0) co_return onHost;
    co_return fail(Fault::Invalid, "container {} of pod {} is not running on the host", container,
                   owner.name.name);
  }
  co_return fail(Fault::Invalid, "pod {} is not running on the host; its Events may say why",
                 owner.name.name);
}

// Takes the webhook's warning out of the answer, and gives the query that it stands for.
Result<std::string> takeAdmittedQuery(Clusters& clusters, Answer& answer) {
  Result<std::string> query =
      fail(Fault::Unavailable,
           "the API server did not call Postern's admission webhook, so what it has admitted is "
           "not known; try again");
  const std::vector<std::string> warnings = answer.headers.all("warning");
  answer.headers.remove("warning");
  for (const std::string& warning : warnings) {
    const auto parts = cut(warning, kAdmittedAs);
    if (!parts) answer.headers.add("warning", warning);
    const std::string_view key = parts ? parts->second.substr(0, parts->second.find('"')) : "";
    if (const std::string* found = clusters.admittedStreams.find(key, Clock::now())) query = *found;
  }
  return query;
}

Reply sendToCopy(Clusters& clusters, auth::Call& call, std::string query) {
  const std::string& part = call.info.subresource;
  const ObjectName name{call.info.inNamespace, call.info.name};
  CO_TRY_ASSIGN(const json::Value pod, co_await clusters.tenant.get(kube::kPods.pathOf(name)));
  std::string container;
  if (part != "portforward") {
    CO_TRY_ASSIGN(container,
                  chooseContainer(pod, http::Query(query).get("container").value_or("")));
    query = withParameter(query, "container=" + percentEncode(container));
  }
  CO_TRY_ASSIGN(const ObjectName onHost, co_await findCopyOf(clusters, pod, container));
  call.annotate("postern/host-pod", onHost.text());

  const bool upgrades = call.request.isUpgrade();
  http::Request request{.method = call.request.method,
                        .target = fmt::format("{}/{}{}", kube::kPods.pathOf(onHost), part, query)};
  copyStreamHeaders(call.request.headers, request.headers, upgrades);
  auto reply = co_await clusters.host.send(std::move(request));
  if (reply) reply = gateway::vetResponse(*std::move(reply), upgrades);
  const std::string doing = fmt::format("serve pods/{} of {}", part, name.text());
  if (!reply) co_return fail(hostFailure(reply.error(), doing));
  if (!reply->switched && reply->status / 100 != 2) {
    const auto body = co_await http::readBody(reply->body, http::kSmallMessage);
    const Error error = kube::errorIn(*reply, body.value_or(""));
    // A kubelet says this with a 500.
    if (error.cause == Cause::ContainerNotFound)
      co_return fail(Fault::Invalid, "that container of pod {} is not running", name.name);
    co_return fail(hostFailure(error, doing, clusters.names, name));
  }
  http::Headers kept;
  copyStreamHeaders(reply->headers, kept, upgrades);
  if (!upgrades) kept.add("content-type", "text/plain");
  reply->headers = std::move(kept);
  co_return reply;
}

Result<> checkNamesPod(const auth::Call& call) {
  const kube::RequestInfo& info = call.info;
  if (info.inNamespace.empty()) return fail(Fault::Invalid, "the path names no namespace");
  const std::string usual = fmt::format("/api/v1/namespaces/{}/pods/{}/{}", info.inNamespace,
                                        info.name, info.subresource);
  if (info.path == usual || info.path == usual + "/") return {};
  return fail(Fault::NotFound, "the server could not find the requested resource");
}

}  // namespace

Reply connectToPod(Clusters& clusters, auth::Call& call) {
  CO_TRY(checkNamesPod(call));
  if (call.request.method != "GET" && call.request.method != "POST")
    co_return fail(Fault::Invalid, "pods/{} takes GET or POST", call.info.subresource);
  CO_TRY_ASSIGN(Admission admission, co_await admitPodStream(clusters, call));
  const Result<std::string> query = takeAdmittedQuery(clusters, admission.answer);
  if (!admission.admits || !call.request.isUpgrade()) co_return admission.answer.toResponse();
  CO_TRY(query);
  CO_TRY_ASSIGN(http::Response response, co_await sendToCopy(clusters, call, *query));
  admission.answer.addWarningsTo(response);
  co_return response;
}

Reply readPodLog(Clusters& clusters, auth::Call& call) {
  CO_TRY(checkNamesPod(call));
  if (call.request.method != "GET") co_return fail(Fault::Invalid, "pods/log takes GET");
  co_return co_await sendToCopy(clusters, call,
                                call.request.target.substr(call.request.path().size()));
}

}  // namespace postern::tenant::proxy
