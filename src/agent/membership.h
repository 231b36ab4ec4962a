#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agent/node_files.h"
#include "agent/servers.h"
#include "net/pki/certificate.h"

namespace postern::agent {

// How an agent proves which node it is.
class Membership {
 public:
  virtual ~Membership() = default;

  // Makes sure that the node has credentials and that the server has its record. After the first
  // success it is cheap. `refusal` is why one end did not trust the other last time.
  virtual Task<Result<>> establish(std::optional<Error> refusal) = 0;
  // Has the record hold these addresses, and renews certificates that are due.
  virtual Task<Result<>> update(std::vector<Ip> addresses) = 0;
  [[nodiscard]] virtual bool wantsUpdate(const std::vector<Ip>& addresses) const = 0;

  // Has the next update fetch the CAs, unless it holds those of this digest.
  virtual void expectAuthorities(std::string /*digest*/) {}
  // Keeps what was learned of the servers, for the next start and for the kubelet.
  virtual Task<Result<>> saveServers() { co_return {}; }
  // Keeps the pod network's state for the next start, if there is a data directory. After a failure
  // none is kept.
  virtual Task<Result<>> savePodNetwork(std::string /*text*/) { co_return {}; }
  // As it was at this start.
  [[nodiscard]] virtual std::string savedPodNetwork() const { return ""; }
  // Leaves the data directory to another agent.
  virtual Task<> releaseFiles() { co_return; }

  // A server, as this node's kubelet. Only after establish() has succeeded.
  [[nodiscard]] virtual http::Endpoint endpointAt(const Server& server) const = 0;
  // The kubelet's, by which that server knows the node.
  [[nodiscard]] virtual const pki::Credential& credential() const = 0;
  // All that it holds, if it joined by token.
  [[nodiscard]] virtual const NodeCredentials* held() const { return nullptr; }
  [[nodiscard]] virtual const std::string& nodeName() const = 0;
  // Whether a server has said, at the last try to get new credentials, that the node is revoked.
  [[nodiscard]] virtual bool isDismissed() const { return false; }
  // Whether it has credentials. Without them, a refusal is final.
  [[nodiscard]] virtual bool isMember() const = 0;
};

// Each blocks while it reads and checks the node's files. It starts the servers.
Result<std::unique_ptr<Membership>> membershipByToken(Network& network, const Config& config,
                                                      Servers& servers);
Result<std::unique_ptr<Membership>> membershipByKubelet(Network& network, const Config& config,
                                                        Servers& servers);

}  // namespace postern::agent
