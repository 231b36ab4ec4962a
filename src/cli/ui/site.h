#pragma once

#include <string>

#include "base/crypto.h"
#include "kube/api.h"

namespace postern::ui {

// Answers the browser: with the page's files, which hold no secret, and with the four calls that
// the page makes. Those go on to the server with the administrator's credentials, for a caller
// who has this run's secret.
class Site {
 public:
  explicit Site(kube::Api& server) : server_(server) {}

  Task<http::Response> answer(http::Request& request);
  [[nodiscard]] const std::string& secret() const { return secret_; }

 private:
  Task<Result<http::Response>> route(http::Request& request);
  [[nodiscard]] Result<> checkCaller(const http::Request& request) const;
  Task<Result<http::Response>> act(http::Request& request);
  Task<Result<http::Response>> askServer(http::Request request);

  kube::Api& server_;
  std::string secret_ = randomSecret();
};

}  // namespace postern::ui
