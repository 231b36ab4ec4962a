#include "net/http/message.h"

#include <algorithm>
#include <array>

#include "async/concurrency.h"
#include "base/text.h"

namespace postern::http {
namespace {

struct Meaning {
  Fault fault;
  int status;
  std::string_view phrase;
};

constexpr std::array<Meaning, 12> kMeanings{{
    {Fault::Invalid, 400, "Bad Request"},
    {Fault::Unauthenticated, 401, "Unauthorized"},
    {Fault::Forbidden, 403, "Forbidden"},
    {Fault::NotFound, 404, "Not Found"},
    {Fault::Conflict, 409, "Conflict"},
    {Fault::TooLarge, 413, "Content Too Large"},
    {Fault::Busy, 429, "Too Many Requests"},
    {Fault::Internal, 500, "Internal Server Error"},
    {Fault::Unreachable, 502, "Bad Gateway"},
    {Fault::Broken, 502, "Bad Gateway"},
    {Fault::Unavailable, 503, "Service Unavailable"},
    {Fault::Timeout, 504, "Gateway Timeout"},
}};

}  // namespace

Request Request::of(const RequestHead& head, std::unique_ptr<Source> body) {
  return {std::string(head.method), std::string(head.target), std::string(head.authority),
          head.headers, std::move(body)};
}

std::string_view Request::path() const {
  return std::string_view(target).substr(0, target.find('?'));
}

bool Request::isUpgrade() const {
  return headers.has("upgrade") && headers.lists("connection", "upgrade");
}

void Request::setBody(std::string_view type, std::string_view text) {
  headers.set("content-type", type);
  headers.set("content-length", std::to_string(text.size()));
  body = sourceOf(text);
}

Response Response::of(int status, std::string_view type, std::string_view text) {
  return {.status = status,
          .headers = {{"content-type", type},
                      {"content-length", std::to_string(text.size())},
                      {"x-content-type-options", "nosniff"}},
          .body = sourceOf(text)};
}

Response Response::text(int status, std::string_view text) {
  return of(status, "text/plain", text);
}

Response Response::failure(const Error& error) {
  Response response = text(statusOf(error.fault), error.message);
  response.reason = error.message;
  return response;
}

Task<Result<>> Response::untilOverdue() const {
  co_await (deadline ? sleepFor(*deadline - Clock::now()) : forever());
  co_return fail(Fault::Timeout, "the response was not sent in time");
}

int statusOf(Fault fault) { return std::ranges::find(kMeanings, fault, &Meaning::fault)->status; }

Fault faultOf(int status) {
  const auto* found = std::ranges::find(kMeanings, status, &Meaning::status);
  if (found != kMeanings.end()) return found->fault;
  return status >= 500 ? Fault::Internal : Fault::Invalid;
}

std::string_view phraseOf(int status) {
  if (status == 101) return "Switching Protocols";
  const auto* found = std::ranges::find(kMeanings, status, &Meaning::status);
  if (found != kMeanings.end()) return found->phrase;
  return status / 100 == 2 ? "OK" : "Status";
}

Task<Result<std::string>> readBody(const std::unique_ptr<Source>& body, size_t limit) {
  if (!body) co_return "";
  co_return co_await withTimeout(10s, "reading the body", readAll(*body, limit));
}

}  // namespace postern::http
