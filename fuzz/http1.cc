#include "base/text.h"
#include "net/http/http1_client.h"
#include "net/http/http1_parser.h"
#include "net/http/http1_server.h"
#include "net/http/proxy.h"
#include "scripted_peer.h"
#include "target.h"

namespace postern::fuzz {
namespace {

using Pieces = std::vector<std::string_view>;

// No part of a head may be able to end its line when it is passed on.
std::string lineOf(std::string_view text) {
  require(text.find_first_of(std::string_view("\r\n\0", 3)) == std::string_view::npos);
  return std::string(text) + "\n";
}

std::string linesOf(const http::Headers& headers) {
  std::string text;
  for (const http::Header header : headers) text += lineOf(header.name) + lineOf(header.value);
  return text;
}

// The first message and what follows it, or nothing unless it is whole.
std::optional<std::string> firstMessage(http::Http1Parser::Expect expect, const Pieces& pieces) {
  http::Http1Parser parser(expect);
  Bytes input;
  for (const std::string_view piece : pieces) {
    input.append(piece);
    for (size_t before = 0; !parser.done() && before != input.size();) {
      before = input.size();
      if (!accepted(parser.feed(input))) return std::nullopt;
    }
  }
  if (!parser.done() && !parser.finish()) return std::nullopt;
  const http::Http1Head head = parser.takeHead();
  return fmt::format("{}{}{} {} {}{}|{}", lineOf(head.method), lineOf(head.target), head.status,
                     head.keepAlive, linesOf(head.headers), parser.takeBody().view(), input.view());
}

void checkHttp1Parser(http::Http1Parser::Expect expect, std::string_view input) {
  const auto whole = firstMessage(expect, {input});
  require(whole == firstMessage(expect, piecesOf(input)));
  if (input.size() > 128) return;
  Pieces singly;
  for (const char& byte : input) singly.emplace_back(&byte, 1);
  require(whole == firstMessage(expect, singly));
}

const std::vector<std::string> kRequests{
    "GET /a?b HTTP/1.1\r\nHost: a\r\nConnection: x, close\r\nX: 1\r\n\r\n",
    "PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\nhiHEAD / HTTP/1.0\r\n\r\n",
    "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nhi\r\n0\r\nT: 1\r\n\r\n",
    "GET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: SPDY/3.1\r\n\r\nraw",
    "CONNECT a:1 HTTP/1.1\r\n\r\nraw"};
const std::vector<std::string> kResponses{
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
    "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 404 No\r\nContent-Length: 2\r\n\r\nhi",
    "HTTP/1.0 200 OK\r\nA: b\r\n\r\nto the end"};

Task<http::Response> noteRequest(std::string& seen, http::Request& request) {
  const auto body = co_await http::readBody(request.body, 1 << 20);
  if (!body) co_return http::Response::failure(body.error());
  request.headers.removeHopByHop();
  seen += lineOf(request.method) + lineOf(request.target) + linesOf(request.headers) + *body;
  co_return http::Response{.body = sourceOf(*body)};
}

std::string requestsServed(const Pieces& pieces) {
  std::string seen;
  std::string answers;
  const http::Handler handler = std::bind_front(noteRequest, std::ref(seen));
  auto client = std::make_unique<ScriptedPeer>(pieces, &answers);
  runFor(pieces.size(), ignoringResult(http::serveHttp1(std::move(client), handler)));
  require(answers.empty() ? seen.empty() : answers.starts_with("HTTP/1.1 "));
  return seen;
}

bool checkHttp1Server(std::string_view input) {
  checkHttp1Parser(http::Http1Parser::Expect::Request, input);
  const std::string seen = requestsServed({input});
  require(seen == requestsServed(piecesOf(input)));
  return !seen.empty();
}

const Target kHttp1Server("http1-server", checkHttp1Server, kRequests);

Task<> noteResponse(std::string& seen, Pieces pieces) {
  const auto response =
      co_await http::exchangeHttp1(std::make_unique<ScriptedPeer>(pieces), {.target = "/"});
  if (!accepted(response)) co_return;
  require(!response->switched);
  if (const auto body = co_await http::readBody(response->body, 1 << 20))
    seen = fmt::format("{} {}{}", response->status, linesOf(response->headers), *body);
}

bool checkHttp1Client(std::string_view input) {
  checkHttp1Parser(http::Http1Parser::Expect::Response, input);
  std::string whole;
  std::string split;
  runFor(1, noteResponse(whole, {input}));
  runFor(input.size(), noteResponse(split, piecesOf(input)));
  require(whole == split);
  return !whole.empty();
}

const Target kHttp1Client("http1-client", checkHttp1Client, kResponses);

bool checkNoProxy(std::string_view input) {
  for (const char* host : {"a.example", "10.0.0.1", "fd00::1"}) {
    const auto proxy = http::chooseProxy({host, 443}, "http://proxy.example:3128", input);
    if (accepted(proxy) && *proxy) require((*proxy)->authority.host == "proxy.example");
    accepted(http::chooseProxy({host, 443}, input, ""));
  }
  return true;
}

const Target kNoProxy("no-proxy", checkNoProxy, {".example:443, 10.0.0.0/8,[fd00::1]:1", "*"});

}  // namespace
}  // namespace postern::fuzz
