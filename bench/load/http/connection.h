// A connection that sends the same GET again and again, and keeps count of what comes back.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "../socket.h"

namespace postern::load {

struct Endpoint {
  std::string address;
  std::string path;
  std::string ca;  // With it, HTTP/2 over TLS. Without, plain HTTP/1.1, as `kubectl proxy` serves.
  std::string certificate;
  std::string token;
  std::string accept;  // With HTTP/2.
  std::chrono::seconds patience;

  [[nodiscard]] bool multiplexes() const { return !ca.empty(); }
};

struct Response {
  Clock::time_point asked;
  Clock::time_point ended;
  int status = 0;  // 0 if the stream was reset.
  size_t bytes = 0;
  size_t events = 0;  // Of a watch.
  // In protobuf each has its length before it, in four bytes.
  size_t length_bytes = 0;
  size_t unread = 0;
};

class Connection {
 public:
  static std::unique_ptr<Connection> open(const Endpoint& endpoint);

  virtual ~Connection() = default;

  // Queues a GET, whose time counts from `asked`.
  void get(Clock::time_point asked) { under_way_[queueRequest()].asked = asked; }

  // Sends what is queued, and reads once. Throws if nothing comes within the endpoint's patience.
  void exchange();
  // The same, but returns at `deadline` if nothing has come.
  void exchangeBefore(Clock::time_point deadline);

  [[nodiscard]] const std::map<int32_t, Response>& underWay() const { return under_way_; }
  [[nodiscard]] const std::vector<Response>& ended() const { return ended_; }

 protected:
  explicit Connection(const Endpoint& endpoint)
      : socket_(Socket::connect(endpoint.address, endpoint.patience)),
        asks_for_protobuf_(endpoint.accept.contains("protobuf")) {}

  void send(std::string_view bytes) const;
  // Valid until this thread's next call.
  [[nodiscard]] std::string_view receive() const;

  void onStatus(int32_t stream, std::string_view digits);
  void onBody(int32_t stream, std::string_view bytes);
  void onEnd(int32_t stream, bool whole);

 private:
  // Returns the request's stream.
  virtual int32_t queueRequest() = 0;
  virtual std::string takeOutput() = 0;
  virtual void parse(std::string_view input) = 0;

  Socket socket_;
  bool asks_for_protobuf_;
  std::map<int32_t, Response> under_way_;
  std::vector<Response> ended_;
};

}  // namespace postern::load
