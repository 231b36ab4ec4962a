#pragma once

#include <deque>

#include "gateway/upstream/api_server.h"
#include "kube/api.h"

// gateway/upstream/ holds the connections to the API servers. It checks their health, balances
// requests and retries where that is safe, so that clients seldom notice when one API server fails.

namespace postern::gateway {

// One loop's way to the API servers. It balances requests over the healthy ones, and sends one
// again only where that cannot do its work twice.
class Pool {
 public:
  struct Handling {
    ConnectionKey connectionKey;
    bool harmless;  // Whether it may arrive twice.
    bool streams;   // Whether its response must be passed on as it comes.
  };

  Pool(Network& network, const std::vector<Url>& servers, const UpstreamAccess& access, bool logs);

  // Takes the request's body, and ends with the response's head.
  Task<Result<http::Response>> send(http::Request& request, Handling handling);
  // For Postern's own calls. The pool must outlive it.
  kube::Api::Sender sender();
  // The same for each API server by itself, by its URL.
  std::map<std::string, kube::Api::Sender> senders();

  void useAccess(const UpstreamAccess& access);
  // Runs for ever.
  Task<> watchHealth();
  [[nodiscard]] Result<> checkHealthy() const;
  Task<> untilHealthy();
  void report(metrics::Report& report) const;
  // The same without its view of health, for a pool that serves no clients.
  void reportTraffic(metrics::Report& report) const;

 private:
  Task<Result<http::Response>> sendOwn(http::Request request);
  ApiServer& choose(const ApiServer* failed);
  [[nodiscard]] bool hasHealthyBesides(const ApiServer* server) const;

  std::deque<ApiServer> servers_;
  size_t turn_ = 0;
  Signal checked_;
};

}  // namespace postern::gateway
