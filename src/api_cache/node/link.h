#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "api_cache/channel.h"
#include "async/concurrency.h"
#include "net/http/message.h"

namespace postern::api_cache {

// What a request shows to the server.
struct Credentials {
  enum class Kind : uint8_t { Kubelet, KubeProxy, Header };

  Kind kind = Kind::Kubelet;
  std::string text;  // kube-proxy's chain, or the header `authorization`, which may be empty.

  auto operator<=>(const Credentials&) const = default;
};

// The agent's end of the channels of its tunnel in use. It outlasts each tunnel.
class Link {
 public:
  explicit Link(Mode mode) : mode_(mode) {}

  [[nodiscard]] Mode mode() const { return mode_; }

  // Each ends with its stream. The compressed channel comes first.
  Task<> serveCompressed(Stream& stream);
  Task<> servePrivate(Stream& stream);
  // Fails what is under way, without waiting for the tunnel to end.
  void giveUp();

  [[nodiscard]] bool isUp() const;
  // When it was last up, or else when this was made.
  [[nodiscard]] Clock::time_point lastUp() const { return isUp() ? Clock::now() : lastUp_; }
  Signal& changed() { return changed_; }

  Task<Result<http::Response>> send(Credentials credentials, http::Request request);

 private:
  struct Channel {
    Task<Result<http::Response>> send(http::Request request) const;

    http::Http2Session* session = nullptr;  // Null while its stream is not open.
    Flush flush;
  };

  // One tunnel's.
  struct Channels {
    Channel compressed;
    Channel secret;
    std::map<Credentials, uint64_t> callers;
    uint64_t lastCaller = 0;
    Latch givenUp;
  };

  Task<> serve(std::shared_ptr<Channels> channels, Channel Channels::* place,
               std::unique_ptr<Stream> connection);
  static Task<Result<uint64_t>> numberOf(Channels& channels, Credentials credentials);

  Mode mode_;
  std::shared_ptr<Channels> current_;
  Clock::time_point lastUp_ = Clock::now();
  Signal changed_;
};

}  // namespace postern::api_cache
