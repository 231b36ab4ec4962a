#include <nghttp2/nghttp2.h>

#include <map>
#include <optional>

#include "base/scope_exit.h"
#include "net/http/http2_exchange.h"
#include "net/http/long_values.h"
#include "scripted_peer.h"
#include "target.h"

namespace postern::fuzz {
namespace {

enum class Frame : uint8_t { Data, Head, Reset = 3, Settings, Ping = 6, GoAway, Window, More };

std::string frame(Frame type, char flags, char stream, const std::string& payload) {
  const auto size = static_cast<char>(payload.size());
  return std::string{0, 0, size, static_cast<char>(type), flags, 0, 0, 0, stream} + payload;
}

const std::string kNoSettings = frame(Frame::Settings, 0, 0, "");
const std::string kPost = "\x83\x87\x84\x01\x01h\x00\x01x\x01y"s;  // In HPACK.

void requireWholeFrames(std::string_view sent) {
  while (!sent.empty()) {
    require(sent.size() >= 9 && sent[0] == 0);
    const size_t size = 9 + size_t{asOctets(sent.data())[1]} * 256 + asOctets(sent.data())[2];
    require(sent.size() >= size);
    sent.remove_prefix(size);
  }
}

struct Handlers {
  Task<http::Response> answer(http::Request& request) {
    ++started;
    const ScopeExit leave([this] { ++ended; });
    // Each could otherwise split a request that goes on as HTTP/1.1.
    for (const std::string& part : {request.method, request.target, request.authority})
      require(hasNoControls(part) && !part.contains(' '));
    for (const http::Header header : request.headers)
      require(hasNoControls(header.name) &&
              header.value.find_first_of("\r\n") == std::string::npos);
    if (request.method == "GET") co_await forever();
    co_return http::Response{.body = std::move(request.body)};
  }

  int started = 0;
  int ended = 0;
};

bool checkHttp2Server(std::string_view input) {
  auto pieces = piecesOf(input);
  pieces.insert(pieces.begin(), {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", kNoSettings});
  Handlers handlers;
  std::string sent;
  const http::Handler handler = std::bind_front(&Handlers::answer, &handlers);
  runFor(pieces.size(),
         ignoringResult(http::serveHttp2(std::make_unique<ScriptedPeer>(pieces, &sent), handler,
                                         {.http2 = {.streams = 4}})));
  require(handlers.started == handlers.ended);
  requireWholeFrames(sent);
  return handlers.started > 0;
}

const Target kHttp2Server(
    "http2-server", checkHttp2Server,
    {frame(Frame::Head, 4, 1, kPost) + frame(Frame::Data, 0, 1, "hi") +
         frame(Frame::Window, 0, 1, "\0\0\1\0"s) + frame(Frame::Data, 1, 1, "!"),
     frame(Frame::Head, 1, 1, "\x82\x87") + frame(Frame::More, 4, 1, "\x84\x01\x01h") +
         frame(Frame::Ping, 0, 0, "12345678") + frame(Frame::Reset, 0, 1, "\0\0\0\x08"s),
     frame(Frame::Settings, 0, 0, "\0\4\0\0\0\1"s) +
         frame(Frame::Head, 4, 3, "\2\7CONNECT\1\3h:1") + frame(Frame::Data, 0, 3, "raw") +
         frame(Frame::GoAway, 0, 0, "\0\0\0\0\0\0\0\0bye"s)});

Task<> askOnce(http::Http2Session& session, bool& answered) {
  const auto response =
      co_await http::exchangeHttp2(session, {"POST", "/", "h", {}, sourceOf("a")});
  if (!accepted(response)) co_return;
  require(response->status >= 200 && response->status <= 999);
  answered = true;
  accepted(co_await http::readBody(response->body, 1 << 20));
}

Task<> runHttp2Client(std::vector<std::string_view> pieces, bool& answered) {
  http::Http2Session session(std::make_unique<ScriptedPeer>(pieces), {});
  co_await race(askOnce(session, answered), ignoringResult(session.run()));
}

bool checkHttp2Client(std::string_view input) {
  auto pieces = piecesOf(input);
  pieces.insert(pieces.begin(), kNoSettings);
  bool answered = false;
  runFor(pieces.size(), runHttp2Client(pieces, answered));
  return answered;
}

const Target kHttp2Client("http2-client", checkHttp2Client,
                          {frame(Frame::Head, 4, 1, "\x88") + frame(Frame::Data, 0, 1, "hi") +
                               frame(Frame::Head, 5, 1, "\0\1x\1y"s),
                           frame(Frame::Head, 4, 1, "\10\003100") +
                               frame(Frame::Head, 4, 1, "\x8d") +
                               frame(Frame::GoAway, 0, 0, "\0\0\0\1\0\0\0\0bye"s) +
                               frame(Frame::Reset, 0, 1, "\0\0\0\2"s)});

using Fields = std::vector<std::pair<std::string, std::string>>;

// As nghttp2 reads it, with no table, which a cut value would fill otherwise.
std::optional<Fields> fieldsIn(const std::string& block) {
  nghttp2_hd_inflater* inflater = nullptr;
  require(nghttp2_hd_inflate_new(&inflater) == 0);
  const ScopeExit free([&] { nghttp2_hd_inflate_del(inflater); });
  require(nghttp2_hd_inflate_change_table_size(inflater, 0) == 0);
  const std::string input = '\x20' + block;
  Fields fields;
  for (std::string_view rest = input;;) {
    nghttp2_nv field{};
    int flags = 0;
    const ssize_t used =
        nghttp2_hd_inflate_hd2(inflater, &field, &flags, asOctets(rest.data()), rest.size(), 1);
    if (used < 0) return std::nullopt;
    rest.remove_prefix(static_cast<size_t>(used));
    if ((flags & NGHTTP2_HD_INFLATE_FINAL) != 0) return fields;
    fields.emplace_back(asText(field.name, field.namelen), asText(field.value, field.valuelen));
  }
}

bool checkLongValues(std::string_view input) {
  std::map<size_t, std::string> whole;
  auto fields = fieldsIn(http::LongValues::cut(input, whole, {.longest = 4, .kept = 2}));
  const auto expected = fieldsIn(std::string(input));
  if (!expected) return false;
  require(fields.has_value());
  for (const auto& [number, value] : whole) fields->at(number).second = value;
  require(fields == expected);
  return true;
}

const Target kLongValues("long-values", checkLongValues,
                         {kPost + "\x41\x8c\xf1\xe3\xc2\xe5\xf2\x3a\x6b\xa0\xab\x90\xf4\xff" +
                          "\x10\1x\6secret"});

}  // namespace
}  // namespace postern::fuzz
