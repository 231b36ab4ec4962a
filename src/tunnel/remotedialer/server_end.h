#pragma once

#include "tunnel/remotedialer/session.h"

namespace postern::tunnel::remotedialer {

inline constexpr Protocol kProtocol{.via = "remotedialer", .name = "remotedialer"};

// The server's end of a WebSocket that an agent opened. It sends whatever dial it is given, so
// the caller must know that the agent allows it: see RoutingTable::vetStockDial().
class ServerEnd final : public Session, public Dialer {
 public:
  ServerEnd(Stream& link, const std::string& node)
      : Session(link, http::websocket::Role::Server, "node " + node, kLinger) {}

  Task<DialResult> dial(HostPort target) override;
  [[nodiscard]] const Protocol& protocol() const override { return kProtocol; }
  [[nodiscard]] Health health() const override { return {streamCount(), roundTrip()}; }
  void hangUp(std::string reason) override { shutDown({Fault::Broken, std::move(reason)}); }

 private:
  Result<> onConnect(int64_t id, std::string_view target) override;

  int64_t lastId_ = 1;
};

}  // namespace postern::tunnel::remotedialer
