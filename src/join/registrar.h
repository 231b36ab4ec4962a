#pragma once

#include <optional>
#include <string>
#include <vector>

#include "auth/identity.h"
#include "io/helper_pool.h"
#include "kube/api.h"
#include "pki/authority.h"
#include "store/records.h"
#include "tunnel/routing_table.h"

namespace postern::join {

struct Issuer {
  pki::Authority serverCa;
  pki::Authority clientCa;
  Duration lifetime;
};

// A node's request for one certificate.
struct Application {
  std::string node;
  std::string_view purpose;  // One of the constants in rules.h.
  std::string signingRequest;
  std::vector<Ip> addresses;
  // It has one of these, or both.
  std::string password;
  std::optional<auth::ClientCertificate> kubelet;
};

// Decides who holds a name, and makes every change to a node's record. Lives on the control loop.
class Registrar {
 public:
  // With no `api`, there are no Nodes or Services to protect.
  Registrar(store::Records& records, const tunnel::RoutingTable& table, kube::Api* api,
            Issuer issuer)
      : records_(records), table_(table), api_(api), issuer_(std::move(issuer)) {}

  // The certificate in PEM, once its key is durably in the record.
  Task<Result<std::string>> certify(Application application);
  // Records a node that the cluster already has, by its kubelet's certificate.
  Task<Result<>> adopt(auth::ClientCertificate kubelet, std::vector<Ip> addresses);
  Task<Result<>> noteRenewal(auth::ClientCertificate kubelet);
  // For administrators: ends the node's password and keys, and leaves it revoked or open.
  Task<Result<>> reset(std::string node, store::NodeState state);

  [[nodiscard]] Loop& loop() const { return control_; }
  [[nodiscard]] const Issuer& issuer() const { return issuer_; }

 private:
  Task<Result<>> proveHolder(store::NodeRecord& record, const Application& application);
  Task<Result<>> claim(store::NodeRecord& record, const std::string& password);
  Task<Result<bool>> verify(std::string password, std::string hash);
  Task<Result<>> checkNameIsFree(const std::string& node, bool isItsKubelet);
  [[nodiscard]] Result<> vetAddresses(const std::string& node,
                                      const std::vector<Ip>& addresses) const;
  Task<Result<bool>> nodeExists(const std::string& node);
  Task<Result<bool>> exists(std::string path);

  Loop& control_ = Loop::current();
  store::Records& records_;
  const tunnel::RoutingTable& table_;
  kube::Api* api_;
  Issuer issuer_;
  HelperPool crypto_{"joins", 2, 2048};
  // Apart, or whoever has a token could hold every join up with weak passwords.
  HelperPool costlyHashes_{"costly password hashes", 1, 64};
};

}  // namespace postern::join
