#include "base/text.h"
#include "net/http/websocket.h"
#include "routing/konnectivity_agents.h"
#include "scripted_peer.h"
#include "target.h"
#include "tunnel/konnectivity/front_end.h"
#include "tunnel/konnectivity/packet.h"
#include "tunnel/konnectivity/server_end.h"
#include "tunnel/remotedialer/agent_end.h"
#include "tunnel/remotedialer/message.h"
#include "tunnel/remotedialer/server_end.h"
#include "tunnel/ssh/known_hosts.h"

namespace postern::fuzz {
namespace {

namespace websocket = http::websocket;
namespace remotedialer = tunnel::remotedialer;
using tunnel::konnectivity::Packet;

// Each whole message, and whether the input was refused after them.
std::string messagesIn(websocket::Role reader, const std::vector<std::string_view>& pieces) {
  websocket::Parser parser(reader);
  std::string messages;
  std::map<websocket::Opcode, std::string> partial;
  for (const std::string_view bytes : pieces) {
    for (Bytes input(bytes);;) {
      const auto next = parser.next(input);
      if (!accepted(next)) return messages + "refused";
      if (!*next) break;
      const auto& [opcode, payload, last] = **next;
      partial[opcode] += payload;
      if (!last) continue;
      messages +=
          fmt::format("{}:{};", std::to_underlying(opcode), std::exchange(partial[opcode], ""));
    }
  }
  return messages;
}

bool checkWebSocket(std::string_view input) {
  using enum websocket::Role;
  for (const auto& [reader, sender] : {std::pair(Client, Server), std::pair(Server, Client)}) {
    require(messagesIn(reader, {input}) == messagesIn(reader, piecesOf(input)));
    Bytes framed;
    websocket::appendFrame(framed, sender, websocket::Opcode::Binary, input);
    require(messagesIn(reader, {framed.view()}) == fmt::format("2:{};", input));
  }
  return messagesIn(Client, {input}).ends_with(';') || messagesIn(Server, {input}).ends_with(';');
}

const Target kWebSocket("websocket", checkWebSocket,
                        {"\x02\x01x\x89\x01p\x80\x01y\x88\x02\x03\xe8", "\x81\x82maskhi",
                         "\x82\x7e\x00\x7e"s + std::string(126, 'x')});

bool checkRemotedialerMessage(std::string_view input) {
  if (const auto streams = remotedialer::parseSync(input); accepted(streams))
    require(remotedialer::parseSync(remotedialer::encodeSync(*streams)) == *streams);
  std::string_view rest = input;
  const auto head = remotedialer::Head::parse(rest);
  if (!accepted(head)) return false;
  require(*head ? input.size() - rest.size() <= remotedialer::Head::kLargest : rest == input);
  if (!*head) return false;
  const std::string encoded = (*head)->encode(1);
  rest = encoded;
  const remotedialer::Head again = remotedialer::Head::parse(rest).value().value();
  require(rest.empty() && again.stream == (*head)->stream && again.type == (*head)->type);
  return true;
}

const Target kRemotedialerMessage("remotedialer-message", checkRemotedialerMessage,
                                  {"\x02\x04\x02\xb0\xea\x01hi",
                                   "\x02\x04\x06"
                                   "EOF.."});

// With a mask of zeros, if any, so that a change to the input is the same change to the message.
std::string messageOf(bool masked, remotedialer::Type type, const std::string& payload = "") {
  const std::string body = remotedialer::Head{2, type}.encode(1) + payload;
  return std::string{'\x82', static_cast<char>(body.size() | (masked ? 0x80U : 0U))} +
         std::string(masked ? 4 : 0, '\0') + body;
}

std::string conversation(bool masked) {
  using enum remotedialer::Type;
  return messageOf(masked, Data, "hi") + messageOf(masked, Pause) + messageOf(masked, Resume) +
         messageOf(masked, Sync, remotedialer::encodeSync({2})) + messageOf(masked, Error, "EOF");
}

Task<> useStream(tunnel::Dialer& dialer, size_t& received) {
  const auto stream = co_await dialer.dial({"node.example", 10250});
  if (!accepted(stream)) co_return;
  std::ignore = co_await (*stream)->write(Bytes("hello"));
  for (;;) {
    const auto bytes = co_await (*stream)->read();
    if (!accepted(bytes) || bytes->empty()) co_return;
    received += bytes->size();
  }
}

template <typename End>
Task<> runWithTwoStreams(End& end, size_t& received) {
  TaskSet users;
  users.spawn(useStream(end, received));
  users.spawn(useStream(end, received));
  require(hasNoControls((co_await end.run()).message));
}

Task<> runRemotedialerServer(std::string_view input, size_t& received) {
  ScriptedPeer agent(piecesOf(input));
  remotedialer::ServerEnd end(agent, "a");
  co_await runWithTwoStreams(end, received);
}

template <auto Run>
bool checkServerEnd(std::string_view input) {
  size_t received = 0;
  runFor(input.size(), Run(input, received));
  require(received <= input.size());
  return received > 0;
}

const Target kRemotedialerServer("remotedialer-server", checkServerEnd<runRemotedialerServer>,
                                 {conversation(true) + "\x89\x80mask\x8a\x80mask\x88\x80mask"});

// It connects to nothing, whatever the target.
Task<tunnel::DialResult> pretendToDial(bool& dialled, HostPort target) {
  dialled = true;
  require(hasNoControls(target.host));
  if (target.port % 2 == 1) co_return fail(Fault::Forbidden, "refused");
  co_return std::make_unique<ScriptedPeer>(piecesOf("a long answer"));
}

bool checkRemotedialerAgent(std::string_view input) {
  bool dialled = false;
  runFor(input.size(), ignoringResult(remotedialer::serveAgentEnd(
                           std::make_unique<ScriptedPeer>(piecesOf(input)),
                           std::bind_front(pretendToDial, std::ref(dialled)))));
  return dialled;
}

const Target kRemotedialerAgent(
    "remotedialer-agent", checkRemotedialerAgent,
    {messageOf(false, remotedialer::Type::Connect, "tcp/node.example:80") + conversation(false)});

std::string wireOf(std::initializer_list<Packet> packets) {
  Bytes out;
  for (const Packet& packet : packets) packet.appendTo(out);
  return std::string(out.view());
}

// The known packets up to the first error, written anew.
std::string packetsIn(const std::vector<std::string_view>& pieces) {
  tunnel::konnectivity::PacketReader reader;
  std::string packets;
  for (const std::string_view piece : pieces) {
    for (reader.feed(Bytes(piece));;) {
      const auto packet = reader.next();
      if (!accepted(packet)) return packets;
      if (!*packet) break;
      if ((*packet)->type != Packet::Type::Unknown) packets += wireOf({**packet});
    }
  }
  return packets;
}

void checkKonnectivityPacket(std::string_view input) {
  const std::string packets = packetsIn({input});
  require(packets == packetsIn(piecesOf(input)));
  require(packets == packetsIn({packets}));
}

const std::string kAgentsPackets =
    wireOf({{.type = Packet::Type::DialResponse, .stream = 7, .random = 1},
            {.type = Packet::Type::Data, .stream = 7, .data = "hi"},
            {.type = Packet::Type::DialResponse, .random = 2, .error = "refused"},
            {.type = Packet::Type::Drain},
            {.type = Packet::Type::CloseResponse, .stream = 7}});

Task<> runKonnectivityServer(std::string_view input, size_t& received) {
  ScriptedPeer agent(piecesOf(input));
  tunnel::konnectivity::ServerEnd end(agent, "a", [] {});
  co_await runWithTwoStreams(end, received);
}

bool checkKonnectivityServer(std::string_view input) {
  checkKonnectivityPacket(input);
  return checkServerEnd<runKonnectivityServer>(input);
}

const Target kKonnectivityServer("konnectivity-server", checkKonnectivityServer, {kAgentsPackets});

Task<> runProxyCall(std::string_view input, std::string& sent, bool& dialled) {
  const http::Request request{.method = "POST",
                              .target = std::string(tunnel::konnectivity::kProxyPath),
                              .headers = {{"content-type", "application/grpc"}},
                              .overHttp2 = true};
  const auto response = tunnel::konnectivity::serveProxyCall(
      request, std::bind_front(pretendToDial, std::ref(dialled)));
  ScriptedPeer apiServer(piecesOf(input), &sent);
  const http::Headers trailers = co_await response->takeover->run(apiServer);
  require(trailers.has("grpc-status") && hasNoControls(trailers.get("grpc-message")));
}

bool checkKonnectivityFront(std::string_view input) {
  checkKonnectivityPacket(input);
  std::string sent;
  bool dialled = false;
  runFor(input.size(), runProxyCall(input, sent, dialled));
  require(packetsIn({sent}) == sent);
  return dialled && !sent.empty();
}

const Target kKonnectivityFront("konnectivity-front", checkKonnectivityFront,
                                {wireOf({{.random = 1, .protocol = "tcp", .address = "a:2"},
                                         {.type = Packet::Type::Data, .stream = 1, .data = "hi"},
                                         {.random = 2, .protocol = "tcp", .address = "b:1"},
                                         {.type = Packet::Type::CloseRequest, .stream = 1}}),
                                 wireOf({{.random = 1, .protocol = "tcp", .address = "a:1"},
                                         {.type = Packet::Type::DialCancel, .random = 1}})});

bool checkKonnectivityIdentifiers(std::string_view input) {
  const auto agent =
      routing::KonnectivityAgent::from({{"agentid", "a"}, {"agentidentifiers", input}});
  if (!accepted(agent)) return false;
  for (const std::string& host : agent->hosts) require(host == lowerCase(host));
  return true;
}

const Target kKonnectivityIdentifiers("konnectivity-identifiers", checkKonnectivityIdentifiers,
                                      {"host=A&ipv6=fd00%3A%3A1&cidr=a&default-route=true"});

bool checkKnownHosts(std::string_view input) {
  const HostPort host{"a.example", 22};
  const std::string key = "ssh-ed25519 AAAA";
  const tunnel::ssh::KnownHost known(input, host);
  require(hasNoControls(known.algorithms()));
  const std::string revoking = fmt::format("{}\n@revoked * {}\n", input, key);
  require(!tunnel::ssh::KnownHost(revoking, host).check(key));
  return accepted(known.check(key));
}

const Target kKnownHosts("known-hosts", checkKnownHosts,
                         {"\ufeff# a\n*.example,!b.*,[c]:2\tssh-ed25519 AAAA me\n"
                          "|1|c2FsdA==|aGFzaA== ssh-rsa AAAA\n@revoked a.exampl? ssh-rsa BBBB\n"});

}  // namespace
}  // namespace postern::fuzz
