#pragma once

#include <list>
#include <optional>

#include "http/endpoint.h"
#include "http/http2_session.h"
#include "http/message.h"
#include "io/concurrency.h"

namespace postern::http {

// One loop's connections to one server. Requests share a few HTTP/2 connections; an upgrade gets
// an HTTP/1.1 connection of its own. A request is never sent twice.
class Client {
 public:
  Client(Network& network, Endpoint endpoint) : network_(network), endpoint_(std::move(endpoint)) {}

  // Ends with the response's head, and has no time limit once connected.
  Task<Result<Response>> send(Request request);
  // On an HTTP/1.1 connection of its own.
  Task<Result<Response>> sendAlone(Request request);

  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }

 private:
  Task<Result<Http2Session*>> sessionWithRoom();
  Task<> runConnection();
  void address(Request& request) const;

  Network& network_;
  Endpoint endpoint_;
  std::list<Http2Session> sessions_;
  bool connecting_ = false;
  std::optional<Error> connectFailure_;
  Signal connected_;
  TaskSet connections_;
};

}  // namespace postern::http
