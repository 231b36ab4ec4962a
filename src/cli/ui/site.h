#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "base/crypto.h"
#include "kube/api.h"

namespace postern::ui {

// Gives the report of `postern doctor NODE`.
using Examine = std::function<Task<Result<json::Value>>(std::string node)>;

// Answers the browser: with the page's files, which hold no secret, and with the few calls that
// the page makes. Those go on to the server with the administrator's credentials, for a caller
// who has this run's secret.
class Site {
 public:
  Site(kube::Api& server, Examine examine) : server_(server), examine_(std::move(examine)) {}

  Task<http::Response> answer(http::Request& request);
  [[nodiscard]] const std::string& secret() const { return secret_; }

 private:
  Task<Result<http::Response>> route(http::Request& request);
  [[nodiscard]] Result<> checkCaller(const http::Request& request) const;
  Task<Result<http::Response>> routeNode(http::Request& request, std::string name,
                                         std::string_view action);
  Task<Result<http::Response>> routeToken(http::Request& request, std::string id,
                                          std::string_view action);
  Task<Result<http::Response>> askServer(http::Request request);

  kube::Api& server_;
  Examine examine_;
  std::string secret_ = randomSecret();
};

}  // namespace postern::ui
