#include "net/http/websocket.h"

#include <rapidcheck.h>

#include "base/crypto.h"
#include "base/encoding.h"
#include "base/testing.h"

namespace postern::http::websocket {
namespace {

using namespace std::string_view_literals;
using Messages = std::vector<std::pair<Opcode, std::string>>;

// The whole messages in the input, when that comes so many bytes at a time.
Result<Messages> messagesIn(std::string_view wire, Role reader, size_t step = 1) {
  Parser parser(reader);
  Messages messages;
  std::map<Opcode, std::string> partial;
  for (size_t at = 0; at < wire.size(); at += step) {
    Bytes input(wire.substr(at, step));
    for (;;) {
      TRY_ASSIGN(const auto piece, parser.next(input));
      if (!piece) break;
      partial[piece->opcode] += piece->bytes;
      if (!piece->last) continue;
      messages.emplace_back(piece->opcode, std::exchange(partial[piece->opcode], {}));
    }
  }
  return messages;
}

TEST(WebSocket, AnswersTheUpgradeOfTheRfc) {
  Request request{.method = "GET"};
  askToUpgrade(request);
  request.headers.set("sec-websocket-key", "dGhlIHNhbXBsZSBub25jZQ==");
  EXPECT_EQ(acceptUpgrade(request).value().headers.get("sec-websocket-accept"),
            "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");

  request.headers.set("sec-websocket-key", "c2hvcnQ=");
  EXPECT_THAT(acceptUpgrade(request), Fails(Fault::Invalid, "key of 16 bytes"));
  EXPECT_THAT(acceptUpgrade({.method = "GET"}), Fails(Fault::Invalid, "takes a WebSocket upgrade"));
}

TEST(WebSocket, ReadsTheMaskedFrameOfTheRfc) {
  EXPECT_EQ(messagesIn("\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58", Role::Server),
            (Messages{{Opcode::Text, "Hello"}}));
}

TEST(WebSocket, APingMayComeBetweenFragments) {
  EXPECT_EQ(messagesIn("\x02\x03Hel\x89\x01?\x00\x00\x80\x02lo"sv, Role::Client),
            (Messages{{Opcode::Ping, "?"}, {Opcode::Binary, "Hello"}}));
}

TEST(WebSocket, AnyMessageSurvivesHoweverItIsCut) {
  EXPECT_TRUE(rc::check([](bool fromClient) {
    const size_t size = *rc::gen::element<size_t>(0, 1, 17, 125, 126, 65'535, 65'536);
    const std::string payload = randomBytes(size);
    const size_t head = *rc::gen::inRange<size_t>(0, size + 1);
    Bytes wire;
    for (int i = 0; i < 2; ++i) {
      appendFrame(wire, fromClient ? Role::Client : Role::Server, Opcode::Binary,
                  payload.substr(0, head), payload.substr(head));
    }
    const size_t step = *rc::gen::inRange<size_t>(1 + size / 256, 70'000);
    const auto read = messagesIn(wire.view(), fromClient ? Role::Server : Role::Client, step);
    RC_ASSERT((read == Messages(2, {Opcode::Binary, payload})) == true);
  }));
}

TEST(WebSocket, NamesWhatIsWrongWithAFrame) {
  const std::map<std::string_view, std::string_view> causes{{"\x82\x80mask"sv, "a server does not"},
                                                            {"\xc2\x00"sv, "reserved"},
                                                            {"\x83\x00"sv, "reserved"},
                                                            {"\x89\x7e\x00\x7e"sv, "too long"},
                                                            {"\x09\x00"sv, "in fragments"},
                                                            {"\x80\x00"sv, "out of order"},
                                                            {"\x02\x00\x82\x00"sv, "out of order"}};
  for (const auto& [wire, cause] : causes) {
    EXPECT_THAT(messagesIn(wire, Role::Client), Fails(Fault::Invalid, cause)) << toHex(wire);
  }
  EXPECT_THAT(messagesIn("\x82\x00"sv, Role::Server), Fails(Fault::Invalid, "a client masks"));
}

}  // namespace
}  // namespace postern::http::websocket
