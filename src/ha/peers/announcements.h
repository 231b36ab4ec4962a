#pragma once

#include "base/json.h"
#include "routing/directory.h"
#include "tunnel/native/resumption/server_run.h"

// What one server tells another. docs/reference/protocol.md has the lines.
namespace postern::peers {

// The name in a server's certificate from the request-header CA.
constexpr std::string_view kLinkName = "server.postern.internal";
constexpr std::string_view kAnnouncementsPath = "/postern/v1/link/news";

// A server, in its own words.
struct ServerState {
  [[nodiscard]] bool isServing() const { return isReady && !isDraining; }
  static Result<ServerState> decode(const json::Value& line);
  [[nodiscard]] json::Object encode() const;
  [[nodiscard]] tunnel::native::ServerRun run() const { return {address.text(), started}; }
  bool operator==(const ServerState&) const = default;

  HostPort address;
  std::optional<HostPort> advertised;
  int64_t generation = 0;  // Of its secrets.
  std::string tokensDigest;
  bool isReady = false;
  bool isDraining = false;
  int64_t started = 0;  // As in ServerRun. Zero if it does not say.
};

enum class TunnelKind : uint8_t { Agent, Ssh, Konnectivity };

// The tunnel that a server holds for one node, or for one Konnectivity agent.
struct TunnelAnnouncement {
  // Nothing for a line of another kind, or of a later release.
  static std::optional<TunnelAnnouncement> decode(const json::Value& line);
  // As the directory now has it.
  static TunnelAnnouncement of(const routing::Directory& directory, TunnelKind kind,
                               const std::string& key);
  [[nodiscard]] json::Object encode() const;

  TunnelKind kind;
  std::string key;
  const tunnel::Protocol* protocol = nullptr;  // Null if it is gone.
  HostPort from;
  Duration age{};
  // An agent's: the kubelet's newest key in the holder's record, if it lists any.
  std::string nodeKey;
  uint32_t instance = 0;  // An agent's, as in Dialer.
  // A Konnectivity agent's.
  std::string identifiers;
  std::string user;
  bool isDraining = false;
};

}  // namespace postern::peers
