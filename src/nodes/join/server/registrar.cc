#include "nodes/join/server/registrar.h"

#include <functional>
#include <utility>

namespace postern::join {

Task<Result<std::string>> Registrar::certify(JoinRequest joinRequest, Result<> readiness) {
  FairShare::Holder asker = joinRequest.asker();
  return slots_.run(std::move(asker),
                    std::bind_front(&Registrar::certifyInSlot, this, std::move(joinRequest),
                                    std::move(readiness)));
}

Task<Result<std::string>> Registrar::certifyInSlot(JoinRequest joinRequest, Result<> readiness) {
  const std::string& node = joinRequest.node;
  if (node.empty()) CO_TRY(gate_.checkTokenAlone(joinRequest));
  if (joinRequest.isRecovery) {
    CO_TRY(readiness);
    CO_TRY(co_await judge_.recognise(joinRequest));
  }
  const bool isOwn = !node.empty() && node == context_.table.policy().localNode;
  CO_TRY_ASSIGN(const bool isLocal, co_await judge_.isLocalNode(joinRequest));
  const bool mayWait = isOwn && context_.onDisk != nullptr &&
                       (isLocal || (joinRequest.password.empty() && context_.onDisk->find(node)));
  if (!mayWait && !node.empty()) CO_TRY(readiness);

  // A node that renews has joined, and its agent must hear that it cannot have the address.
  if (!joinRequest.isRenewal && !isLocal) rules_.dropAddressesOfOthers(node, joinRequest.addresses);
  if (!node.empty()) CO_TRY(co_await judge_.vet(joinRequest, isLocal, readiness.has_value()));
  const bool hasOnlyToken =
      !node.empty() && !mayWait && !isLocal && !joinRequest.kubelet && !joinRequest.isRecovery;
  if (hasOnlyToken && gate_.mayHaveWaiters(node)) CO_TRY(co_await screen(joinRequest));
  auto issue = [issuer = context_.issuer.get(), order = Issuer::Order(joinRequest)] {
    return issuer->issue(order);
  };
  CO_TRY_ASSIGN(const Issuer::Issued issued, co_await signing_.run(std::move(issue)));
  if (node.empty()) co_return issued.pem;

  const JoinAttempt attempt{joinRequest, isLocal,
                            joinRequest.signingRequest.empty() ? "" : issued.key.fingerprint,
                            issued.key};
  // While a claim waits on disk, the cluster's record lacks its keys.
  Result<> entered = readiness;
  if (mayWait && context_.onDisk->find(node)) entered = fail(Fault::Unavailable, "it is on disk");
  if (entered) entered = co_await claims_.enter(context_.records, attempt);
  if (!entered && entered.error().fault == Fault::Unavailable && mayWait) {
    CO_TRY(co_await claims_.enter(*context_.onDisk, attempt));
    co_return issued.pem;
  }
  CO_TRY(entered);
  if (joinRequest.purpose == kKubeletServing && !joinRequest.isRenewal)
    context_.noteAgentStart(node);
  co_return issued.pem;
}

// So that nothing is signed for a machine that is only going to wait.
Task<Result<>> Registrar::screen(const JoinRequest& joinRequest) {
  JoinAttempt attempt{joinRequest};
  if (!joinRequest.signingRequest.empty()) {
    auto read = [request = joinRequest.signingRequest]() -> Result<std::string> {
      TRY_ASSIGN(const pki::Key key, pki::Key::fromSigningRequest(request));
      return key.fingerprint();
    };
    CO_TRY_ASSIGN(attempt.requestKey, co_await signing_.run(std::move(read)));
  }
  CO_TRY_ASSIGN(const store::NodeRecord record, co_await context_.records.read(joinRequest.node));
  CO_TRY(co_await judge_.entitlementOf(record, attempt));
  co_return {};
}

}  // namespace postern::join
