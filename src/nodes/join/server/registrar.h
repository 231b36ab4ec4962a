#pragma once

#include <set>

#include "async/fair_share.h"
#include "auth/credentials/identity.h"
#include "base/published.h"
#include "nodes/join/server/issuer.h"
#include "nodes/join/server/rules.h"
#include "nodes/join/server/token_holds.h"
#include "nodes/join/server/token_manager.h"
#include "nodes/join/server/waiting_room.h"
#include "routing/routing_table.h"

namespace postern::join {

// A request for one certificate.
struct JoinRequest : Issuer::Order {
  // Whose share of the server's work it uses.
  [[nodiscard]] FairShare::Holder asker() const;

  // A node has one of these, or both.
  std::string password;
  std::optional<auth::ClientCertificate> kubelet;

  std::string from;                    // Its address.
  std::string bootstrapToken;          // Its id, if that is what the caller showed.
  std::optional<auth::TokenId> token;  // Of any kind.
  bool isNodeIdentity = false;         // The kubelet's certificate is all that it showed.
  bool isRenewal = false;              // By Postern's own route.
  bool isRecovery = false;             // It has shown neither a token nor a certificate.
  bool isRehearsal = false;            // It only asks what it would be told.
};

// Decides who holds a name, and keeps that in the node's record. Lives on the control loop.
class Registrar {
 public:
  // All of it outlives the registrar.
  struct Parts {
    store::Records& records;
    const routing::RoutingTable& table;
    Passwords& passwords;
    TokenManager& tokens;
    WaitingRoom& room;
    const Published<Issuer>& issuer;
    Admission admission;
    Duration claimLifetime;
    // Both are null with no Kubernetes. There are then no Nodes or Services to protect.
    kube::Api* api;
    store::Records* onDisk;  // Claims that are not in the cluster yet.
    const ClockCheck& clock;
    std::function<void(const std::string& node)> noteAgentStart = [](const std::string&) {};
  };

  explicit Registrar(const Parts& parts);

  // The answer in PEM, once its key is durably in the record. `readiness` is the table's and the
  // records': without them, only the server's own node is served.
  Task<Result<std::string>> certify(JoinRequest joinRequest, Result<> readiness);
  // Whether it would get its name, or with no password be adopted. Changes nothing.
  Task<Result<>> rehearse(JoinRequest joinRequest, std::string keyFingerprint);
  // Records a node that the cluster already has, by its kubelet's certificate. With no addresses,
  // it gets those of its Node that it may have.
  Task<Result<>> adopt(auth::ClientCertificate kubelet, std::optional<std::vector<Ip>> addresses);
  Task<Result<>> noteRenewal(auth::ClientCertificate kubelet);
  // From any loop: a tunnel has come, so the claim no longer expires. This waits only briefly,
  // since the record reconciler tries again.
  Task<> noteTunnel(store::SharedRecord known);
  // Adds the labels and taints that a node asks for itself.
  Task<Result<>> labelAndTaint(auth::ClientCertificate kubelet,
                               kube::LabelsAndTaints labelsAndTaints);
  // Whether a token may ask the cluster to sign this request. It uses up an approval.
  Task<Result<>> vetTlsBootstrap(std::string requestPem, auth::TokenId token, std::string from);

  // For administrators. A fingerprint is as chooseKey() takes it.
  struct Choice {
    std::optional<std::string> fingerprint;
    std::optional<std::string> ifMatch;  // Nothing is done unless this is still the name's etag.
    bool isDryRun = false;
    bool isForAnyone = false;
  };
  // Reserves a name that nobody holds for one key, and says which.
  Task<Result<std::string>> approve(std::string node, Choice choice);
  // Turns one key away, and says which. The name stays as it is.
  Task<Result<std::string>> reject(std::string node, Choice choice);
  // Ends the node's password and keys, and reserves the name for one key. If nobody waits, the next
  // machine must be approved, unless the name is for anyone.
  Task<Result<>> replace(std::string node, Choice choice);
  // Ends them, bars the name, and holds the tokens that the machine may have.
  Task<Result<>> revoke(std::string node, Choice choice);
  // For one name, or with none for all.
  Task<Result<WaitingRoom::Machines>> waitingFor(std::string node);

  // Must hear of each changed record, with null for one that is gone.
  void noteRecord(const std::string& name, const store::NodeRecord* record);
  // Deletes the record if it passes the test, but keeps its holds. Says whether it did.
  Task<Result<bool>> freeName(std::string node, std::function<bool(const store::NodeRecord&)> test);
  // Puts a claim from the disk into the cluster's records. Fault::Forbidden if it cannot stand.
  Task<Result<>> carryOver(store::NodeRecord claim);
  // Records that a tunnel or a Node has come.
  Task<Result<>> finishClaim(std::string node);
  // Gives the Node its token's labels and taints, and the quarantine's, if that is still owed.
  Task<Result<>> applyTokenLabelsAndTaints(std::string node);
  // Asked of the API server, not of a cache that may lag behind it.
  Task<Result<bool>> nodeExists(const std::string& node);
  // Likewise. Null if there is no such Node.
  Task<Result<json::Value>> fetchNode(std::string node);

  [[nodiscard]] Loop& loop() const { return control_; }
  [[nodiscard]] const Parts& parts() const { return parts_; }

 private:
  // A join request on its way into a record.
  struct Entry {
    const JoinRequest& joinRequest;
    bool isLocal = false;    // It has shown the password of the server's own node.
    std::string requestKey;  // The fingerprint of the key that it sent, if it sent one.
    store::NodeRecord::Key certified;
  };
  enum class Entitlement : uint8_t {
    Holder,
    Member,    // The name is free, and it is the server's own node or the cluster's kubelet.
    Newcomer,  // The name is free, and it has only a token.
  };

  // What an agent asks for, once it has a slot among the joins.
  Task<Result<std::string>> certifyInSlot(JoinRequest joinRequest, Result<> readiness);
  Task<Result<>> rehearseInSlot(JoinRequest joinRequest, std::string keyFingerprint);
  Task<Result<>> adoptInSlot(auth::ClientCertificate kubelet,
                             std::optional<std::vector<Ip>> addresses);
  Task<Result<>> labelAndTaintInSlot(auth::ClientCertificate kubelet,
                                     kube::LabelsAndTaints labelsAndTaints);

  Task<Result<>> rehearseAdoption(const JoinRequest& joinRequest, const store::NodeRecord& record);
  Task<Result<>> recognise(const JoinRequest& joinRequest);
  Task<Result<>> vet(const JoinRequest& joinRequest, bool isLocal, bool isReady);
  [[nodiscard]] bool needsNode(const JoinRequest& joinRequest) const;
  Task<Result<>> enter(store::Records& records, const Entry& entry);
  // False if it has stored only the claim, since the Node's labels and taints must come first.
  Task<Result<bool>> listKey(store::Records& records, const Entry& entry);
  Task<Result<>> screen(const JoinRequest& joinRequest);
  // By what right it may have the name. If it is to wait, this puts it in the waiting room.
  Task<Result<Entitlement>> judgeJoinRequest(const store::NodeRecord& record, const Entry& entry);
  Task<Result<>> checkNotRetired(const store::NodeRecord& record, const JoinRequest& joinRequest);
  Task<Result<>> checkApproval(const store::NodeRecord& record, const Entry& entry,
                               bool isItsKubelet);
  // Why a token does not get the free name at once. Empty if it does.
  [[nodiscard]] std::string causeToWait(const store::NodeRecord& record,
                                        const JoinRequest& joinRequest) const;
  // For one name, or with none for any.
  [[nodiscard]] bool mayHaveWaiters(const std::string& node) const;
  [[nodiscard]] bool startsInQuarantine(const store::NodeRecord& record) const;
  Task<Result<>> judgeTlsBootstrap(const store::NodeRecord& record, const Entry& entry);
  [[nodiscard]] Result<> checkTokenAlone(const JoinRequest& joinRequest) const;
  void noteToken(store::NodeRecord& record, const JoinRequest& joinRequest) const;
  [[nodiscard]] Result<std::vector<std::string>> tokensOnMachine(
      const store::NodeRecord& record) const;
  [[nodiscard]] Result<> checkUnchanged(const store::NodeRecord& record,
                                        const Choice& choice) const;
  // Gives what to tell it. `command` is the one that would let it in.
  Task<Error> sendToWait(const Entry& entry, std::string_view command, std::string_view cause);
  Task<Result<>> claim(store::NodeRecord& record, const Entry& entry, Entitlement entitlement);
  Task<Result<WaitingRoom::Machines>> candidatesFor(std::string node, bool isNamed);
  Task<Result<>> checkIsKnown(const store::NodeRecord& record);
  Task<Result<bool>> isAbandoned(const store::NodeRecord& record);
  [[nodiscard]] Result<> checkRoomForNode(const std::string& node) const;
  [[nodiscard]] Result<> checkRoomInQuarantine(const std::string& node) const;
  [[nodiscard]] Result<> checkRoomFor(const store::NodeRecord& record) const;
  Task<Result<>> checkNameIsFree(const std::string& node, bool isItsKubelet);
  [[nodiscard]] Result<> vetAddresses(const std::string& node, const std::vector<Ip>& addresses,
                                      bool isLocal = false) const;
  void noteNode(store::NodeRecord& record) const;
  void inheritQuarantine(store::NodeRecord& record, const json::Value& node) const;
  Task<Result<bool>> exists(std::string path);

  Loop& control_ = Loop::current();
  Parts parts_;
  TokenHolds holds_;
  std::set<std::string> needingApproval_;
  // So few that no queue behind them fills, and a change by an administrator finds room.
  FairShare joins_{"joins under way", 2048};
  FairShare recoveries_{"recoveries", 64};
  // Each has room for those that have just been displaced.
  HelperPool signing_{"joins", 2, 4096};
  // Apart, or anonymous callers could hold every join up with keys that are costly to
  // check.
  HelperPool recognising_{"recoveries", 1, 128};
};

}  // namespace postern::join
