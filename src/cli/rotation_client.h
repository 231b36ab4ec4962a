#pragma once

#include <memory>

#include "cli/admin_client.h"

namespace postern::cli {

// A connection to the running server that proves itself with the server token, as the routes for
// rotations demand. Its calls block.
class RotationClient {
 public:
  // `own` and the options by which it finds the server and the token.
  static std::vector<Option> optionsWith(std::vector<Option> own, std::string timeout = "30s");
  static Result<std::unique_ptr<RotationClient>> open(const Settings& settings);

  RotationClient(http::Endpoint server, std::string authorization, std::string program,
                 Duration timeout);

  // While the server is not ready for it, says why and asks again, until the timeout.
  Result<json::Value> call(const AdminCall& call);
  // Logs each new reason, and pauses. Fails with that reason once the timeout has passed.
  Result<> waitBecause(const std::string& reason);
  // The hash of the server's CA, as a token holds it.
  Result<std::string> fetchPin();

  [[nodiscard]] std::string k3sPath(std::string_view name) const {
    return fmt::format("/v1-{}/{}", program_, name);
  }

 private:
  Loop loop_;
  Network network_;
  http::Client client_;
  kube::Api api_;
  std::string program_;
  Duration timeout_;
  Clock::time_point start_ = Clock::now();
  std::string lastReason_;
};

}  // namespace postern::cli
