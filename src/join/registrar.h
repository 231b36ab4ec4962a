#pragma once

#include "auth/identity.h"
#include "base/published.h"
#include "join/issuer.h"
#include "join/token_office.h"
#include "tunnel/routing_table.h"

namespace postern::join {

// A request for one certificate.
struct Application : Issuer::Order {
  // A node has one of these, or both.
  std::string password;
  std::optional<auth::ClientCertificate> kubelet;

  std::string bootstrapToken;   // Its id, if that is what the caller showed.
  bool isNodeIdentity = false;  // The kubelet's certificate is all that it showed.
  bool isRenewal = false;       // By Postern's own route.
  bool isRecovery = false;      // It has shown neither a token nor a certificate.
};

// Decides who holds a name, and makes every change to a node's record. Lives on the control loop.
class Registrar {
 public:
  // All of it outlives the registrar.
  struct Parts {
    store::Records& records;
    tunnel::RoutingTable& table;
    Passwords& passwords;
    TokenOffice& tokens;
    const Published<Issuer>& issuer;
    Duration claimLifetime;
    // Both are null with no Kubernetes. There are then no Nodes or Services to protect.
    kube::Api* api;
    store::Records* onDisk;  // Claims that are not in the cluster yet.
  };

  explicit Registrar(const Parts& parts) : parts_(parts) {}

  // The answer in PEM, once its key is durably in the record. `readiness` is the table's and the
  // records': without them, only the server's own node is served.
  Task<Result<std::string>> certify(Application application, Result<> readiness);
  // Records a node that the cluster already has, by its kubelet's certificate. With no addresses,
  // it gets those of its Node that it may have.
  Task<Result<>> adopt(auth::ClientCertificate kubelet, std::optional<std::vector<Ip>> addresses);
  Task<Result<>> noteRenewal(auth::ClientCertificate kubelet);
  // From any loop: a tunnel has come, so the claim no longer expires. This waits only briefly,
  // since the upkeep tries again.
  Task<> noteTunnel(store::SharedRecord known);
  // Adds the labels and taints that a node asks for itself.
  Task<Result<>> mark(auth::ClientCertificate kubelet, kube::Marks marks);
  // For administrators: ends the node's password and keys, and leaves it revoked or open.
  Task<Result<>> reset(std::string node, store::NodeState state);

  // Puts a claim from the disk into the cluster's records. Fault::Forbidden if it cannot stand.
  Task<Result<>> carryOver(store::NodeRecord claim);
  // Records that a tunnel or a Node has come.
  Task<Result<>> finishClaim(std::string node);
  // Gives the Node its token's labels and taints, if that is still owed.
  Task<Result<>> applyTokenMarks(std::string node);
  // Asked of the API server, not of a cache that may lag behind it.
  Task<Result<bool>> nodeExists(const std::string& node);
  // Likewise. Empty if there is no such Node.
  Task<Result<std::string>> uidOfNode(std::string node);

  [[nodiscard]] Loop& loop() const { return control_; }
  [[nodiscard]] const Parts& parts() const { return parts_; }

 private:
  // An application on its way into a record.
  struct Entry {
    const Application& application;
    const Issuer::Issued& issued;
    bool isLocal;  // It has shown the password of the server's own node.
  };

  Task<Result<>> recognise(const Application& application);
  Task<Result<>> vet(const Application& application, bool isLocal, bool isReady);
  [[nodiscard]] bool needsNode(const Application& application) const;
  Task<Result<>> enter(store::Records& records, const Entry& entry);
  // False if it has stored only the claim, since the Node's marks must come first.
  Task<Result<bool>> listKey(store::Records& records, const Entry& entry);
  Task<Result<>> proveHolder(store::NodeRecord& record, const Entry& entry);
  Task<Result<>> claim(store::NodeRecord& record, const Application& application);
  Task<Result<bool>> isAbandoned(const store::NodeRecord& record);
  Task<Result<>> checkNameIsFree(const std::string& node, bool isItsKubelet);
  [[nodiscard]] Result<> vetAddresses(const std::string& node, const std::vector<Ip>& addresses,
                                      bool isLocal = false) const;
  void noteNode(store::NodeRecord& record) const;
  Task<Result<bool>> exists(std::string path);

  Loop& control_ = Loop::current();
  Parts parts_;
  HelperPool signing_{"joins", 2, 2048};
  // Apart, or strangers could hold every join up with keys that are costly to check.
  HelperPool recognising_{"recoveries", 1, 64};
};

}  // namespace postern::join
