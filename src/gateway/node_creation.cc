#include "gateway/node_creation.h"

#include "base/text.h"
#include "kube/status.h"
#include "net/http/query.h"

namespace postern::gateway {
namespace {

// As much as the API server takes.
constexpr size_t kLargestNode = size_t{3} << 20;

std::string_view nodeOfKubelet(const auth::User& user) {
  if (!user.name.starts_with(auth::kNodeUserPrefix) || !user.inGroup(auth::kNodesGroup)) return {};
  return std::string_view(user.name).substr(auth::kNodeUserPrefix.size());
}

Task<Result<>> completeFromBody(auth::Call& call, const NodeCreation& creation, std::string node) {
  if (call.info.verb != "create" || !isDnsName(node)) co_return {};
  http::Request& request = call.request;
  CO_TRY_ASSIGN(std::string body, co_await http::readBody(request.body, kLargestNode));
  request.setBody(std::string(request.headers.get("content-type")), body);
  co_return co_await creation.complete(std::move(node), std::move(body));
}

}  // namespace

bool isKubeletsCreation(const auth::Call& call) {
  const kube::RequestInfo& info = call.info;
  if (info.resource != "nodes" || !info.group.empty() || !info.subresource.empty()) return false;
  // Even if the Node exists now, it may be gone by the time that an apply arrives.
  const bool applies = info.verb == "patch" &&
                       lowerCase(call.request.headers.get("content-type")).contains("apply-patch");
  if (info.verb != "create" && !applies) return false;
  return !nodeOfKubelet(call.user()).empty() &&
         http::Query(call.request.target).get("dryRun") != "All";
}

Task<Result<http::Response>> answerCreation(auth::Call& call, const Forwarder& forwarder,
                                            const NodeCreation& creation,
                                            std::string_view ownNode) {
  const std::string node(nodeOfKubelet(call.user()));
  if (!creation.make || node == ownNode) {
    CO_TRY(co_await completeFromBody(call, creation, node));
    co_return co_await forwarder.forward(call, call.request);
  }
  if (!isDnsName(node) || (!call.info.name.empty() && call.info.name != node)) {
    co_return fail(Fault::Forbidden,
                   "a kubelet may make only its own Node, by a name that is valid");
  }
  const auth::ClientCertificate* certificate = call.caller.certificate();
  CO_TRY(co_await creation.make(node, certificate != nullptr && !certificate->issuedTo.empty()));
  CO_TRY(co_await completeFromBody(call, creation, node));
  const Error exists{Fault::Conflict,
                     fmt::format("nodes \"{}\" already exists: with --admission checks Postern "
                                 "makes it, and a kubelet may only update it or merge a patch",
                                 node)};
  co_return kube::statusResponse(exists, json::Object{{"name", node}, {"kind", "nodes"}},
                                 "AlreadyExists");
}

}  // namespace postern::gateway
