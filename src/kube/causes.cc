#include "kube/causes.h"

#include "net/pki/trust.h"

namespace postern::kube {
namespace {

Cause causeIn(Fault fault, std::string_view words) {
  // From a Postern server.
  if (fault == Fault::Unavailable && words.contains(kIsWaiting)) return Cause::AwaitsApproval;
  if (words.contains(kNothingChanged)) return Cause::NothingChanged;
  if (words.contains(pki::kUnknownSigner)) return Cause::UnknownSigner;
  if (words.contains(kIsRevoked) || words.contains(kWasDeleted) || words.contains(kWasReplaced))
    return Cause::NodeDismissed;
  // From an API server or a kubelet, which give these no reason code of their own.
  if (words.starts_with("lookup ") || words == "address not allowed")
    return Cause::UnusableNodeName;
  if (words.contains("field is immutable")) return Cause::ImmutableField;
  if (words.contains("container not found")) return Cause::ContainerNotFound;
  if (words.contains("HealthCheck NodePort")) return Cause::HealthCheckPortRefused;
  if (words.contains("exceeded quota")) return Cause::QuotaExceeded;
  return Cause::Other;
}

}  // namespace

Error recognized(Error refusal) {
  if (refusal.cause == Cause::Other) refusal.cause = causeIn(refusal.fault, refusal.message);
  return refusal;
}

}  // namespace postern::kube
