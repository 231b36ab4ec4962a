#include "tenant/proxy/clusters.h"

#include "base/log.h"
#include "base/text.h"

namespace postern::tenant::proxy {

http::Response Answer::toResponse() const {
  http::Response response{.status = status, .headers = headers, .body = sourceOf(body)};
  response.headers.set("content-length", std::to_string(body.size()));
  return response;
}

void Answer::addWarningsTo(http::Response& response) const {
  const std::vector<std::string> given = response.headers.all("warning");
  for (const std::string& warning : headers.all("warning")) {
    if (std::ranges::count(given, warning) == 0) response.headers.add("warning", warning);
  }
}

Task<Result<Answer>> askAsCaller(Clusters& clusters, const auth::Call& call, Question question) {
  http::Request request{.method = std::move(question.method),
                        .target = std::move(question.target),
                        .headers = call.request.headers};
  request.headers.removeHopByHop();
  request.headers.removeIf([](std::string_view name) {
    return name.starts_with("accept") || name.starts_with("content-") || name.starts_with("if-") ||
           name.starts_with("sec-websocket-") || name == "expect";
  });
  request.headers.add("accept", question.accept);
  if (!question.type.empty()) request.setBody(question.type, question.body);
  CO_TRY_ASSIGN(http::Response response, co_await clusters.asCaller.forward(call, request));
  CO_TRY_ASSIGN(std::string body, co_await http::readBody(response.body, kube::kLargestReply));
  co_return Answer{response.status, std::move(response.headers), std::move(body)};
}

Reply passThrough(Clusters& clusters, auth::Call& call) {
  return clusters.asCaller.forward(call, call.request);
}

Task<Result<Question>> readWrite(auth::Call& call) {
  const http::Request& request = call.request;
  Question write{request.method, request.target, std::string(request.headers.get("content-type"))};
  if (write.type.empty()) write.type = "application/json";
  // The chain has put a lower limit on it.
  CO_TRY_ASSIGN(write.body, co_await http::readBody(request.body, kube::kLargestReply));
  co_return write;
}

Question asDryRun(Question write) {
  write.target = withParameter(write.target, "dryRun=All");
  return write;
}

Reply passOn(Clusters& clusters, auth::Call& call, const Question& write) {
  call.request.setBody(write.type, write.body);
  return passThrough(clusters, call);
}

std::string withParameter(std::string_view target, std::string_view parameter) {
  const auto parts = cut(target, "?");
  if (!parts) return fmt::format("{}?{}", target, parameter);
  return fmt::format("{}?{}&{}", parts->first, parameter, parts->second);
}

Error hostFailure(const Error& error, std::string_view doing) {
  log::warning("the host failed to {}: {}", doing, error.message);
  // A 401 would have kubectl doubt the caller's own credentials.
  const bool refused = error.fault == Fault::Forbidden || error.fault == Fault::Unauthenticated;
  const Fault otherwise = error.fault == Fault::Busy ? Fault::Busy : Fault::Unavailable;
  return {refused ? Fault::Forbidden : otherwise,
          fmt::format("the host cluster {} to {}; its operator's log has the cause",
                      refused ? "refused" : "failed", doing)};
}

Error hostFailure(const Error& error, std::string_view doing, const tenant::Names& names,
                  const ObjectName& inTenant) {
  const Fault fault = error.fault;
  if (fault != Fault::Invalid && fault != Fault::NotFound && fault != Fault::Conflict)
    return hostFailure(error, doing);
  return {fault, names.inTenantsWords(inTenant, error.message)};
}

}  // namespace postern::tenant::proxy
