#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agent/config.h"
#include "http/endpoint.h"

namespace postern::agent {

// How an agent proves which node it is.
class Membership {
 public:
  virtual ~Membership() = default;

  // Makes sure that the node has credentials and that the server has its record. After the first
  // success it is cheap. `refused` says that one end did not trust the other last time.
  virtual Task<Result<>> establish(bool refused) = 0;
  // Has the record hold these addresses, and renews certificates that are due.
  virtual Task<Result<>> update(std::vector<Ip> addresses) = 0;
  [[nodiscard]] virtual bool wantsUpdate(const std::vector<Ip>& addresses) const = 0;

  // The server, as this node's kubelet. Only after establish() has succeeded.
  [[nodiscard]] virtual http::Endpoint endpoint() const = 0;
  [[nodiscard]] virtual const std::string& nodeName() const = 0;
  // Whether it has credentials. Without them, a refusal is final.
  [[nodiscard]] virtual bool isMember() const = 0;
};

// Each blocks while it reads and checks the node's files. The config must outlive the result.
Result<std::unique_ptr<Membership>> membershipByToken(Network& network, const Config& config);
Result<std::unique_ptr<Membership>> membershipByKubelet(Network& network, const Config& config);

}  // namespace postern::agent
