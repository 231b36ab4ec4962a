#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "api_cache/node/question.h"
#include "api_cache/node/store.h"

namespace postern::api_cache {

// Asks the server, as each request's own caller.
class Upstream {
 public:
  // On a connection of its own, for what a channel cannot carry.
  using SendDirectly = std::function<Task<Result<http::Response>>(Credentials, http::Request)>;

  // With its body read, unless that is too large to keep.
  struct Answer {
    http::Response response;
    std::optional<std::string> body;
  };

  Upstream(Link& link, Store& store, SendDirectly sendDirectly)
      : link_(link), store_(store), sendDirectly_(std::move(sendDirectly)) {}

  // While there is a tunnel whose server opens no channels.
  void bypassChannels(bool bypasses);
  [[nodiscard]] bool isOnline() const { return bypasses_ || link_.isUp(); }
  Task<> untilOnline();

  // Fails only if the API server is out of reach.
  Task<Result<http::Response>> send(Credentials credentials, http::Request request);
  // The same for a request with no body, whose answer is to be kept.
  Task<Result<Answer>> fetch(const Question& question, const http::Headers& headers);

 private:
  Task<Result<Answer>> fetchWith(const Question& question, const http::Headers& headers,
                                 const std::vector<HeldItem>& held);

  Link& link_;
  Store& store_;
  SendDirectly sendDirectly_;
  bool bypasses_ = false;
  std::set<std::string> listing_;  // Resources.
  Signal listed_;
};

// Reads a response's body, if that is no larger than can be kept.
Task<Result<Upstream::Answer>> readAnswer(const Question& question, http::Response response);

}  // namespace postern::api_cache
