#include "ha/peers/announcements.h"

#include "base/text.h"
#include "tunnel/konnectivity/server_end.h"
#include "tunnel/native/server_end.h"
#include "tunnel/remotedialer/server_end.h"
#include "tunnel/ssh/connection.h"

namespace postern::peers {
namespace {

constexpr std::array<std::string_view, 3> kKindNames{"agent", "ssh", "konnectivity"};
constexpr Duration kOldest = 100 * 8760h;  // Well within what the clock can count.

std::string newestKeyIn(const store::SharedRecord& record) {
  if (!record) return "";
  const auto newest = std::ranges::find(record->keys.rbegin(), record->keys.rend(),
                                        "client-kubelet", &store::NodeRecord::Key::purpose);
  return newest != record->keys.rend() ? newest->fingerprint : "";
}

const tunnel::Protocol* protocolCalled(std::string_view via) {
  for (const tunnel::Protocol* protocol :
       {&tunnel::native::kProtocol, &tunnel::remotedialer::kProtocol,
        &tunnel::konnectivity::kProtocol, &tunnel::ssh::kProtocol}) {
    if (protocol->via == via) return protocol;
  }
  return nullptr;
}

}  // namespace

Result<ServerState> ServerState::decode(const json::Value& line) {
  ServerState serverState{.generation = json::number(line, "/generation"),
                          .tokensDigest = json::text(line, "/tokensMark"),
                          .isReady = json::flag(line, "/ready"),
                          .isDraining = json::flag(line, "/draining"),
                          .started = json::number(line, "/started")};
  TRY_ASSIGN(serverState.address, HostPort::parse(json::text(line, "/address")));
  if (auto advertised = HostPort::parse(json::text(line, "/advertised")))
    serverState.advertised = *std::move(advertised);
  return serverState;
}

json::Object ServerState::encode() const {
  return {{"kind", "server"},
          {"address", address.text()},
          {"advertised", advertised ? advertised->text() : ""},
          {"generation", generation},
          {"tokensMark", tokensDigest},
          {"ready", isReady},
          {"draining", isDraining},
          {"started", started}};
}

std::optional<TunnelAnnouncement> TunnelAnnouncement::decode(const json::Value& line) {
  const auto* kind = std::ranges::find(kKindNames, json::text(line, "/kind"));
  if (kind == kKindNames.end()) return std::nullopt;
  return TunnelAnnouncement{
      .kind = static_cast<TunnelKind>(kind - kKindNames.begin()),
      .key = json::text(line, "/key"),
      .protocol = protocolCalled(json::text(line, "/via")),
      .from = HostPort::parse(json::text(line, "/from")).value_or(HostPort()),
      .age = std::clamp<int64_t>(json::number(line, "/ageMilliseconds"), 0, kOldest / 1ms) * 1ms,
      .nodeKey = json::text(line, "/nodeKey"),
      .instance = static_cast<uint32_t>(json::number(line, "/instance")),
      .identifiers = json::text(line, "/identifiers"),
      .user = json::text(line, "/user"),
      .isDraining = json::flag(line, "/draining")};
}

TunnelAnnouncement TunnelAnnouncement::of(const routing::Directory& directory, TunnelKind kind,
                                          const std::string& key) {
  TunnelAnnouncement announcement{kind, key};
  std::shared_ptr<tunnel::Tunnel> held;
  if (kind != TunnelKind::Konnectivity) {
    held =
        (kind == TunnelKind::Agent ? directory.agents : directory.ssh).find(key).value_or(nullptr);
  } else if (const auto& all = directory.konnectivity.all(); all.contains(key)) {
    const auto& connections = all.at(key);
    const auto serving =
        std::ranges::find(connections, false, &routing::KonnectivityAgent::draining);
    const auto& agent = serving != connections.end() ? *serving : connections.front();
    held = agent.tunnel;
    announcement.identifiers = agent.identifiers;
    announcement.user = agent.user;
    announcement.isDraining = agent.draining;
  }
  if (!held) return announcement;
  announcement.protocol = &held->protocol();
  announcement.from = held->from();
  announcement.instance = held->instance;
  announcement.age = Clock::now() - held->opened();
  if (kind == TunnelKind::Agent) announcement.nodeKey = newestKeyIn(directory.table.recordOf(key));
  return announcement;
}

json::Object TunnelAnnouncement::encode() const {
  json::Object line{{"kind", kKindNames[std::to_underlying(kind)]}, {"key", key}};
  if (protocol == nullptr) {
    line["gone"] = true;
    return line;
  }
  line["via"] = protocol->via;
  line["from"] = from.text();
  line["ageMilliseconds"] = age / 1ms;
  if (!nodeKey.empty()) line["nodeKey"] = nodeKey;
  if (instance != 0) line["instance"] = instance;
  if (kind != TunnelKind::Konnectivity) return line;
  line["identifiers"] = validUtf8(identifiers);
  line["user"] = user;
  line["draining"] = isDraining;
  return line;
}

}  // namespace postern::peers
