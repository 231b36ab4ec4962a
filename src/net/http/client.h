#pragma once

#include <list>
#include <memory>
#include <optional>

#include "async/concurrency.h"
#include "net/http/endpoint.h"
#include "net/http/http2_session.h"
#include "net/http/idle_connections.h"
#include "net/http/message.h"

namespace postern::http {

// One loop's connections to one server. Requests share a few HTTP/2 connections, or take turns on
// HTTP/1.1 ones if the server speaks nothing else. An upgrade, or a request with a large head, gets
// an HTTP/1.1 connection of its own. A request is never sent twice.
class Client {
 public:
  enum class Connection : uint8_t { Shared, Own };

  Client(Network& network, Endpoint endpoint) : network_(network), endpoint_(std::move(endpoint)) {}

  // Ends with the response's head, and has no time limit once connected. The error says
  // Retry::Safe if the server cannot have acted on the request.
  Task<Result<Response>> send(Request request, Connection over = Connection::Shared);
  // The same for a proxy, whose caller must not take this hop's failure for the server's answer:
  // the fault is only ever Busy, Unreachable or Broken.
  Task<Result<Response>> attempt(RequestHead head, std::unique_ptr<Source> body, Connection over);

  // New requests get new connections, and those under way finish on the old ones.
  void replaceEndpoint(Endpoint endpoint);
  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }
  [[nodiscard]] size_t connectionCount() const { return sessions_.size(); }

 private:
  Task<Result<Response>> exchange(RequestHead head, std::unique_ptr<Source> body, Connection over);
  Task<Result<Response>> exchangeInHttp1(Request request, Connection over);
  Http2Session* sessionWithRoom();
  // Null if the server turns out to lack HTTP/2.
  Task<Result<Http2Session*>> makeRoom();
  Task<> runConnection();

  Network& network_;
  Endpoint endpoint_;
  std::list<Http2Session> sessions_;
  std::shared_ptr<IdleConnections> http1_;  // Only while the server is known to lack HTTP/2.
  bool connecting_ = false;
  std::optional<Error> connectFailure_;
  Signal connected_;
  TaskSet connections_;
};

}  // namespace postern::http
