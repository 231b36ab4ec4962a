#pragma once

#include <optional>
#include <string>
#include <utility>

#include "async/cross_loop.h"
#include "async/fair_share.h"
#include "auth/credentials/identity.h"
#include "auth/credentials/token_id.h"
#include "nodes/join/server/issuer.h"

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

// A join request on its way into a record.
struct JoinAttempt {
  const JoinRequest& joinRequest;
  bool isLocal = false;    // It has shown the password of the server's own node.
  std::string requestKey;  // The fingerprint of the key that it sent, if it sent one.
  store::NodeRecord::Key certified;
};

FairShare::Holder askerOf(const auth::ClientCertificate& kubelet);

// Brings what agents ask for to the control loop, and bounds how much of it is under way.
class JoinSlots {
 public:
  // From any loop. As for runOn(), `work` must own what it uses.
  template <typename Work>
  auto run(FairShare::Holder asker, Work work) {
    return runOn(control_, [this, holder = std::move(asker), step = std::move(work)] {
      return share_.run(holder, step());
    });
  }

 private:
  Loop& control_ = Loop::current();
  // So few that no queue behind them fills, and a change by an administrator finds room.
  FairShare share_{"joins under way", 2048};
};

}  // namespace postern::join
