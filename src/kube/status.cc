#include "kube/status.h"

#include "base/text.h"
#include "kube/causes.h"

namespace postern::kube {
namespace {

constexpr size_t kLongestMessage = 8192;

std::string_view reasonOf(Fault fault) {
  switch (fault) {
    case Fault::Invalid: return "BadRequest";
    case Fault::Unauthenticated: return "Unauthorized";
    case Fault::Forbidden: return "Forbidden";
    case Fault::NotFound: return "NotFound";
    case Fault::Conflict: return "Conflict";
    case Fault::TooLarge: return "RequestEntityTooLarge";
    case Fault::Busy: return "TooManyRequests";
    case Fault::Unavailable: return "ServiceUnavailable";
    case Fault::Timeout: return "Timeout";
    default: return "InternalError";
  }
}

}  // namespace

http::Response statusResponse(const Error& error, std::optional<json::Object> details,
                              std::string_view reason) {
  const int code = http::statusOf(error.fault);
  json::Object status{{"kind", "Status"},
                      {"apiVersion", "v1"},
                      {"metadata", json::Object()},
                      {"status", "Failure"},
                      {"message", readable(error.message, kLongestMessage)},
                      {"reason", reason.empty() ? reasonOf(error.fault) : reason}};
  if (error.fault == Fault::Busy) details = json::Object{{"retryAfterSeconds", 1}};
  if (details) status["details"] = *std::move(details);
  status["code"] = code;
  http::Response response = jsonResponse(status);
  response.status = code;
  response.reason = error.message;
  if (error.fault == Fault::Busy) response.headers.add("retry-after", "1");
  return response;
}

http::Response jsonResponse(const json::Value& value) {
  return http::Response::of(200, "application/json", validUtf8(json::serialize(value)) + "\n");
}

Error errorIn(const http::Response& response, std::string_view body) {
  const auto status = json::parse(body);
  std::string message = status ? json::text(*status, "/message") : std::string(trim(body));
  if (message.empty()) message = fmt::format("HTTP {} {}", response.status, response.reason);
  return recognized({http::faultOf(response.status), printable(trim(message))});
}

Task<Result<std::string>> bodyOfSuccess(Task<Result<http::Response>> exchange, size_t limit) {
  CO_TRY_ASSIGN(const http::Response response, co_await exchange);
  std::string body;
  if (response.body) {
    CO_TRY_ASSIGN(body, co_await readAll(*response.body, limit));
  }
  if (response.status / 100 != 2) co_return fail(errorIn(response, body));
  co_return body;
}

}  // namespace postern::kube
