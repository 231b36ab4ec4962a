#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "api_cache/channel.h"
#include "auth/credentials/identity.h"
#include "net/http/message.h"

namespace postern::api_cache {

// Serves the requests that come on one tunnel's channels, each as its own caller's.
class NodeChannels {
 public:
  struct Gateway {
    std::function<Task<http::Response>(const auth::Peer&, http::Request&)> serve;
    std::function<void(auth::Peer&, const pki::Chain&)> identify;
  };

  // Both must outlive it. The peer has shown a kubelet's certificate.
  NodeChannels(const Gateway& gateway, const auth::Peer& kubelet)
      : gateway_(gateway), kubelet_(kubelet) {}

  // Each ends with its stream.
  Task<> serveCompressed(Stream& stream, Mode mode);
  Task<> servePrivate(Stream& stream);

 private:
  struct Caller {
    auth::Peer peer;
    std::string authorization;
  };

  Task<> serveConnection(std::unique_ptr<Stream> connection, Flush flush);
  Task<http::Response> answer(Flush flush, http::Request& request);
  Task<Result<http::Response>> storeCaller(http::Request& request);
  Task<Result<http::Response>> forward(http::Request& request);

  const Gateway& gateway_;
  const auth::Peer& kubelet_;
  std::map<uint64_t, std::shared_ptr<const Caller>> callers_;
  Signal answered_;
};

}  // namespace postern::api_cache
