#include "net/proxy_protocol.h"

#include "base/encoding.h"
#include "net/testing.h"

namespace postern::proxy_protocol {
namespace {

std::string versionTwo(std::string_view hex) {
  return fromHex("0d0a0d0a000d0a515549540a" + std::string(hex)).value();
}

// The client, which no shorter input may give, and which what follows does not change.
std::string clientIn(const std::string& header) {
  for (size_t size = 0; size < header.size(); ++size) {
    EXPECT_FALSE(parse(header.substr(0, size)).value().has_value()) << size;
  }
  const Header read = parse(header + "\x16\r\n").value().value();
  EXPECT_EQ(read.size, header.size());
  return read.client ? read.client->text() : "none";
}

TEST(ProxyProtocol, ReadsVersionOne) {
  EXPECT_EQ(clientIn("PROXY TCP4 192.0.2.7 192.0.2.1 5000 443\r\n"), "192.0.2.7:5000");
  EXPECT_EQ(clientIn("PROXY TCP6 2001:DB8::0:7 ::1 65535 443\r\n"), "[2001:db8::7]:65535");
  EXPECT_EQ(clientIn("PROXY TCP6 ::ffff:192.0.2.7 ::1 1 443\r\n"), "192.0.2.7:1");
  EXPECT_EQ(clientIn("PROXY UNKNOWN\r\n"), "none");
  EXPECT_EQ(clientIn("PROXY UNKNOWN " + std::string(91, 'x') + "\r\n"), "none");
}

TEST(ProxyProtocol, ReadsVersionTwoAndSkipsItsExtensions) {
  EXPECT_EQ(clientIn(versionTwo("2111000cc0000207c0000201fffe01bb")), "192.0.2.7:65534");
  EXPECT_EQ(clientIn(versionTwo("21110011c0000207c0000201138801bb0400020000")), "192.0.2.7:5000");
  const std::string six = "20010db8000000000000000000000007";
  EXPECT_EQ(clientIn(versionTwo("21210024" + six + six + "138801bb")), "[2001:db8::7]:5000");
  EXPECT_EQ(clientIn(versionTwo("20000000")), "none");
  EXPECT_EQ(clientIn(versionTwo("2011000cc0000207c0000201138801bb")), "none");
}

TEST(ProxyProtocol, SaysWhatIsWrongWithAHeader) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"PROXY UNKNOWN " + std::string(92, 'x') + "\r\n", "has no end"},
      {"PROXY \r\n", "is not for TCP"},
      {"PROXY TCP4 192.0.2.7 192.0.2.1 5000\r\n", "six fields"},
      {"PROXY TCP4 example.com 192.0.2.1 5000 443\r\n", "bad address"},
      {"PROXY TCP4 192.0.2.7 192.0.2.1 65536 443\r\n", "bad address or port"},
      {versionTwo("3111000c"), "unknown version"},
      {versionTwo("2112000cc0000207c0000201138801bb"), "is not for TCP"},
      {versionTwo("2121000cc0000207c0000201138801bb"), "too short"}};
  for (const auto& [input, why] : cases) EXPECT_THAT(parse(input), Fails(Fault::Invalid, why));
}

using ProxyProtocolStream = StreamTest;

TEST_F(ProxyProtocolStream, HeaderMayComeInPiecesAndWhatFollowsIsKept) {
  auto [near, far] = connectedPair();
  std::optional<Result<Connection>> accepted;
  TaskSet accepting;
  accepting.spawn(storeIn(accepted, accept(std::move(far), /*isTrusted=*/true)));
  for (const char* piece : {"PRO", "XY TCP4 192.0.2.7 192.0.2.1 5000 443\r", "\nhello"}) {
    send(*near, piece);
    await(sleepFor(1ms));
  }
  await(accepting.untilEmpty());
  EXPECT_EQ(accepted.value().value().client, hostPort("192.0.2.7:5000"));
  EXPECT_EQ(receive(*accepted.value().value().stream, 5), "hello");
}

TEST_F(ProxyProtocolStream, UntrustedPeerMaySendAnythingButAHeader) {
  auto [near, far] = connectedPair();
  send(*near, "POST");
  const Connection plain = await(accept(std::move(far), /*isTrusted=*/false)).value();
  EXPECT_EQ(plain.client, std::nullopt);
  EXPECT_EQ(receive(*plain.stream, 4), "POST");

  auto [balancer, server] = connectedPair();
  send(*balancer, versionTwo(""));
  EXPECT_THAT(await(accept(std::move(server), /*isTrusted=*/false)),
              Fails(Fault::Forbidden, "PROXY protocol"));
}

}  // namespace
}  // namespace postern::proxy_protocol
