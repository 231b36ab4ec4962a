#pragma once

#include "net/http/websocket.h"
#include "net/read_batcher.h"
#include "tunnel/multiplexer.h"
#include "tunnel/remotedialer/message.h"

// tunnel/remotedialer/ speaks rancher/remotedialer, the WebSocket tunnel of k3s. It has both ends,
// so that a stock k3s agent can connect to a Postern server, and a Postern agent to a k3s server.

namespace postern::tunnel::remotedialer {

// What both ends do on a WebSocket that has been opened.
class Session : public Multiplexer {
 public:
  Session(Stream& link, http::websocket::Role role, std::string peer, Duration linger);

  // Runs until the tunnel ends, and says why it did.
  Task<Error> run();

 protected:
  // An error ends the tunnel.
  virtual Result<> onConnect(int64_t id, std::string_view target) = 0;
  void send(Head head, std::string_view payload = {});
  void sendClose(int64_t id, std::string_view failure) override;
  [[nodiscard]] Duration roundTrip() const { return roundTrip_; }

 private:
  struct Ping {
    std::optional<int64_t> resumed;  // The stream whose resume it follows.
    Clock::time_point sent;
  };

  Result<> receive(Bytes input) override;
  void sendData(int64_t id, std::string_view data) override;
  void sendPause(int64_t id, bool paused) override;
  void sendGoodbye(std::string_view reason) override;

  Result<> onPiece(const http::websocket::Parser::Piece& piece);
  Result<> onBinary(std::string_view bytes, bool last);
  Result<> onMessage(Head head, std::string_view payload);
  void sendControl(http::websocket::Opcode opcode, std::string_view payload);
  Task<Error> watchPeer();
  void ping(Ping ping);
  void onPong();

  http::websocket::Role role_;
  http::websocket::Parser parser_{role_};
  ReadBatcher batcher_;  // A stock client writes 4 KiB at a time.
  int64_t lastNumber_ = 0;

  // Of the message that is coming. Data is passed on as it comes, and so is not gathered.
  std::optional<Head> head_;
  std::string gathered_;

  Clock::time_point lastHeard_ = Clock::now();
  std::vector<Ping> pings_;  // Unanswered, oldest first: a stock peer's pongs are empty.
  Duration roundTrip_{};
};

}  // namespace postern::tunnel::remotedialer
