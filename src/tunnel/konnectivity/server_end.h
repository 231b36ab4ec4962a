#pragma once

#include <map>

#include <set>
#include "tunnel/konnectivity/packet.h"
#include "tunnel/multiplexer.h"

// tunnel/konnectivity/ speaks the gRPC protocol of Kubernetes' apiserver-network-proxy, so that
// Postern can take the place of a Konnectivity server. ServerEnd faces a stock agent, and
// front_end.h an API server that dials by gRPC.

namespace postern::tunnel::konnectivity {

inline constexpr Protocol kProtocol{
    .via = "konnectivity", .name = "konnectivity", .dialResult = true};

// The server's end of an agent's gRPC stream.
class ServerEnd final : public Multiplexer, public Dialer {
 public:
  ServerEnd(Stream& link, std::string agent, std::function<void()> onDrain)
      : Multiplexer(link, std::move(agent), kLinger), onDrain_(std::move(onDrain)) {}
  ServerEnd(const ServerEnd&) = delete;
  ServerEnd& operator=(const ServerEnd&) = delete;
  ~ServerEnd() override;

  Task<DialResult> dial(HostPort target) override;
  [[nodiscard]] const Protocol& protocol() const override { return kProtocol; }
  [[nodiscard]] Health health() const override { return {streamCount()}; }
  void hangUp(std::string reason) override { shutDown({Fault::Broken, std::move(reason)}); }

 private:
  static constexpr Duration kTimeToWriteOut = 1s;

  // It lives in the task that waits for it.
  struct Dial {
    std::optional<DialResult> outcome;
    Signal answered;
  };

  Result<> receive(Bytes input) override;
  void sendData(int64_t id, std::string_view data) override;
  void sendClose(int64_t id, std::string_view failure) override;

  Result<> onPacket(const Packet& packet);
  Result<> onDialResponse(const Packet& packet);
  Task<> closeAfter(Duration wait, int64_t id);
  void requestClose(int64_t id);

  std::function<void()> onDrain_;
  PacketReader reader_;
  std::map<int64_t, Dial*> dials_;
  int64_t lastRandom_ = 0;
  Clock::time_point lastData_;
  std::set<int64_t> closing_;
  TaskSet closers_;
};

}  // namespace postern::tunnel::konnectivity
