#pragma once

#include "async/concurrency.h"
#include "base/metrics.h"
#include "net/http/client.h"

namespace postern::gateway {

// For the node proxy. Both hold Postern's own certificate for kubelets.
struct KubeletAccess {
  tls::Context overOwnTunnel;  // Verifies nothing: the tunnel has proved which node it leads to.
  tls::Context otherwise;      // Verifies the kubelet, if a CA is given.
};

// How Postern reaches the API servers and proves who it is. Replaced whole when a file changes.
struct UpstreamAccess {
  std::string serverName;
  std::optional<Url> proxy;
  tls::Context own;
  std::string token;
  tls::Context frontProxy;
  // With no certificate. Under the front proxy's, a caller with no credentials would get 401.
  tls::Context anonymous;
  KubeletAccess kubelet;
};

// Which connections a request takes.
struct ConnectionKey {
  enum class Credentials : uint8_t { Postern, FrontProxy, None };

  Credentials credentials;
  // The API server takes one connection's frames in order, so a flood gets connections of its own.
  bool forFlood = false;

  auto operator<=>(const ConnectionKey&) const = default;
};

// One loop's connections to one API server, and its view of that server's health.
class ApiServer {
 public:
  // With `logs`, changes of health are logged, which one loop does for all.
  ApiServer(Network& network, Url url, const UpstreamAccess& access, bool logs);

  // As http::Client::attempt. The token is added to the request's headers.
  Task<Result<http::Response>> attempt(http::Request& request, std::unique_ptr<Source> body,
                                       ConnectionKey connectionKey);
  void useAccess(const UpstreamAccess& access);
  // Checks /readyz for ever, and notifies after each check. Now and then it also asks whether a
  // user is lent to callers.
  Task<> watchHealth(Signal& checked, int checksPerQuestion = 10);

  [[nodiscard]] const Url& url() const { return url_; }
  [[nodiscard]] const Result<>& health() const { return health_; }
  [[nodiscard]] size_t underWay() const { return underWay_; }
  void noteRetry() { ++retries_; }
  void report(metrics::Report& report) const;

 private:
  [[nodiscard]] http::Endpoint endpoint(const UpstreamAccess& access,
                                        ConnectionKey connectionKey) const;
  Task<Result<http::Response>> send(http::Request& request, std::unique_ptr<Source> body,
                                    ConnectionKey connectionKey);
  Task<Result<http::Response>> sendForCaller(http::Request& request, std::unique_ptr<Source> body,
                                             ConnectionKey connectionKey);
  Task<Result<>> findLentUser();
  void startQuestion();
  Task<> answerQuestion();
  Task<Result<>> askForLentUser();
  Task<Result<>> check();
  void setHealth(Result<> health);

  Url url_;
  bool logs_;
  std::string authorization_;
  std::map<ConnectionKey, http::Client> clients_;
  Result<> health_ = fail(Fault::Unavailable, "it has not been checked yet");
  // Whom it takes a caller with no credentials for, as when a proxy before it logs in for all.
  // Empty if nobody, and nothing until it has been asked.
  std::optional<std::string> lentUser_;
  size_t underWay_ = 0;
  uint64_t requests_ = 0;
  uint64_t retries_ = 0;
  // One question about the lent user is under way at a time, for all who wait.
  bool isAsking_ = false;
  Result<> lastQuestion_;
  Signal answered_;
  TaskSet asking_;
};

}  // namespace postern::gateway
