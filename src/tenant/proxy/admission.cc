#include "base/encoding.h"
#include "tenant/proxy/handlers.h"

namespace postern::tenant::proxy {
namespace {

// A webhook's or a policy's refusal has a prefix, so it cannot be taken for `expected`.
Task<Result<Admission>> admitIfRefusedWith(Clusters& clusters, const auth::Call& call,
                                           Question question, std::string expected) {
  CO_TRY_ASSIGN(Answer answer, co_await askAsCaller(clusters, call, std::move(question)));
  if (answer.status < 400) {
    co_return fail(Fault::Internal, "the API server answered the admission check with status {}",
                   answer.status);
  }
  const json::Value status = json::parse(answer.body).value_or(nullptr);
  const bool admits = answer.status == 400 && json::text(status, "/message") == expected;
  co_return Admission{admits, std::move(answer)};
}

}  // namespace

// Only an upgrade is ever dialled. As a POST, it takes the right to create.
Task<Result<Admission>> admitPodStream(Clusters& clusters, const auth::Call& call) {
  return admitIfRefusedWith(clusters, call, {"POST", call.request.target},
                            "Upgrade request required");
}

// With three colons it is no [SCHEME:]NAME[:PORT], which the API server finds after admission.
Task<Result<Admission>> admitNodeProxy(Clusters& clusters, const auth::Call& call, std::string node,
                                       std::string kubeletPath) {
  const std::string target =
      fmt::format("/api/v1/nodes/{}:::/proxy{}", percentEncode(node), kubeletPath);
  return admitIfRefusedWith(clusters, call, {"GET", target},
                            fmt::format("invalid node request \"{}:::\"", node));
}

}  // namespace postern::tenant::proxy
