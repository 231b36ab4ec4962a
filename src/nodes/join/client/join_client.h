#pragma once

#include <optional>
#include <string>
#include <vector>

#include "auth/credentials/token.h"
#include "kube/labels_and_taints.h"
#include "net/http/client.h"

namespace postern::join {

// Fetches a server's CAs over a connection that proves nothing, and keeps them only if the
// token's hash is theirs. The system's CAs play no part.
Task<Result<pki::Chain>> fetchPinnedAuthorities(Network& network, Url server,
                                                std::optional<Url> proxy, std::string pin);

// A node's side of the join routes. Its proof is the token, or else the endpoint's certificate.
class JoinClient {
 public:
  JoinClient(Network& network, http::Endpoint server, std::string program,
             std::optional<auth::Token> token)
      : client_(network, std::move(server)),
        program_(std::move(program)),
        token_(std::move(token)) {}

  // Also shows, with no effect on the server, whether it takes this node's proof.
  Task<Result<pki::Chain>> fetchClientAuthorities() { return fetchAuthorities("client"); }
  Task<Result<pki::Chain>> fetchServerAuthorities() { return fetchAuthorities("server"); }
  Task<Result<std::vector<HostPort>>> fetchServers();

  struct Claim {
    std::string node;
    std::string password;
    std::vector<Ip> addresses;
  };
  Task<Result<pki::Credential>> requestCertificate(std::string_view purpose, const Claim& claim,
                                                   pki::Key key);

  // Has requestCertificate() use one of Postern's own routes, which take no token and need no Node.
  void renewAt(std::string_view prefix) { renewalPrefix_ = prefix; }

  Task<Result<>> labelAndTaint(const kube::LabelsAndTaints& labelsAndTaints);
  Task<Result<>> registerKubelet(const std::vector<Ip>& addresses);

 private:
  Task<Result<pki::Chain>> fetchAuthorities(std::string_view kind);
  Task<Result<std::string>> call(http::Request request);
  Task<Result<>> post(std::string_view path, const json::Value& body);

  http::Client client_;
  std::string program_;
  std::optional<auth::Token> token_;
  std::string renewalPrefix_;
};

}  // namespace postern::join
