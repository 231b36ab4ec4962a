#pragma once

#include <string>
#include <unordered_set>

#include "auth/router.h"
#include "http/client.h"

namespace postern::gateway {

// The API server, reached in two ways.
struct UpstreamEndpoints {
  // With the front-proxy certificate, which makes the API server believe X-Remote-User.
  http::Endpoint asFrontProxy;
  // With none. Under the front proxy's, a caller with no credentials would get 401.
  http::Endpoint plain;
};

// One loop's connections to the API server.
class Upstream {
 public:
  Upstream(Network& network, const UpstreamEndpoints& endpoints)
      : asFrontProxy_(network, endpoints.asFrontProxy), plain_(network, endpoints.plain) {}

  // Sends a request as its caller. Neither body is buffered.
  Task<Result<http::Response>> forward(http::Request request, const auth::Caller& caller);

  // Has the caller ask the API server what it may do, so that a token needs no review of ours.
  Task<Result<bool>> review(const auth::Call& call, json::Object spec);

 private:
  Task<Result<http::Response>> sendPlain(http::Request request);

  http::Client asFrontProxy_;
  http::Client plain_;
  std::unordered_set<std::string> provenTokens_;  // Their hashes.
};

// Makes a backend's response fit to pass on. After an upgrade request, only a 101 or an error is.
Result<http::Response> vetResponse(http::Response response, bool toUpgrade);

}  // namespace postern::gateway
