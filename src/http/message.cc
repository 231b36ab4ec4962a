#include "http/message.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "io/concurrency.h"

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

void Headers::add(std::string_view name, std::string value) {
  headers_.push_back({lowerCase(name), std::move(value)});
}

void Headers::set(std::string_view name, std::string value) {
  remove(name);
  add(name, std::move(value));
}

void Headers::remove(std::string_view name) {
  std::erase_if(headers_, [&](const Header& header) { return header.name == name; });
}

void Headers::removeWithPrefix(std::string_view prefix) {
  std::erase_if(headers_, [&](const Header& header) { return header.name.starts_with(prefix); });
}

void Headers::removeHopByHop() {
  static constexpr std::array<std::string_view, 9> kAlways{
      "connection", "keep-alive", "proxy-authenticate", "proxy-authorization",
      "te",         "trailer",    "transfer-encoding",  "proxy-connection",
      "upgrade"};
  std::vector<std::string> named;
  for (const Header& header : headers_) {
    if (header.name != "connection") continue;
    for (const auto name : splitList(header.value)) named.push_back(lowerCase(name));
  }
  std::ranges::sort(named);
  std::erase_if(headers_, [&](const Header& header) {
    return std::ranges::count(kAlways, header.name) > 0 ||
           std::ranges::binary_search(named, header.name);
  });
}

bool Headers::has(std::string_view name) const {
  return std::ranges::find(headers_, name, &Header::name) != headers_.end();
}

std::string_view Headers::get(std::string_view name) const {
  const auto found = std::ranges::find(headers_, name, &Header::name);
  return found != headers_.end() ? found->value : std::string_view();
}

bool Headers::lists(std::string_view name, std::string_view word) const {
  const auto isWord = [&](std::string_view item) { return equalsIgnoringCase(item, word); };
  return std::ranges::any_of(headers_, [&](const Header& header) {
    return header.name == name && std::ranges::any_of(splitList(header.value), isWord);
  });
}

bool isSafeHeaderValue(std::string_view text) {
  const auto isControl = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  return !text.starts_with(' ') && !text.ends_with(' ') && std::ranges::none_of(text, isControl);
}

std::string_view Request::path() const {
  return std::string_view(target).substr(0, target.find('?'));
}

bool Request::isUpgrade() const {
  return headers.has("upgrade") && headers.lists("connection", "upgrade");
}

void Request::setBody(std::string_view type, std::string_view text) {
  headers.set("content-type", std::string(type));
  headers.set("content-length", std::to_string(text.size()));
  body = sourceOf(text);
}

Response Response::of(int status, std::string_view type, std::string_view text) {
  return {.status = status,
          .headers = {{"content-type", std::string(type)},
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
