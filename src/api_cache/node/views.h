#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api_cache/objects.h"
#include "async/loop.h"
#include "base/address.h"
#include "base/json.h"

namespace postern::api_cache {

// The three places where a caller is not given the server's own word. All are of protobuf, which
// the kubelet, kube-proxy and CoreDNS ask for.
//
// For the kubelet, the `kubernetes` Service leads to this agent, and kube-root-ca.crt has its CA
// too, so that the pods which it starts come here. For everyone, EndpointSlices have what the
// kubelet could not tell the server of its pods, since a reboot gives them new addresses.
class Views {
 public:
  explicit Views(std::string authorityPem) : authorityPem_(std::move(authorityPem)) {}

  void leadPodsTo(const std::optional<HostPort>& address);
  // The kubelet's patch of a pod's status, which has not reached the server. It holds all that
  // differs from the server's last word.
  void noteUnsentStatus(const json::Value& patch);
  // Those that it has not tried to send since.
  void forgetUnsentStatusesBefore(Clock::time_point time);
  void forgetUnsentStatus(const std::string& podUid);
  [[nodiscard]] bool hasUnsentStatuses() const { return !statuses_.empty(); }

  [[nodiscard]] bool mayChange(const Type& type, bool isForKubelet) const;
  // Nothing if it stays as it is.
  [[nodiscard]] std::optional<std::string> of(const Type& type, bool isForKubelet,
                                              const Object& object) const;
  Signal& changed() { return changed_; }
  [[nodiscard]] uint64_t version() const { return version_; }

 private:
  struct PodStatus {
    std::vector<Ip> addresses;
    std::optional<bool> isReady;
    Clock::time_point noted;
  };

  [[nodiscard]] std::string ofService(std::string_view service) const;
  [[nodiscard]] std::string ofRootCa(std::string_view configMap) const;
  [[nodiscard]] std::string ofEndpoint(std::string_view endpoint, bool isV4) const;
  void noteChange();

  std::string authorityPem_;
  std::optional<HostPort> address_;
  std::map<std::string, PodStatus, std::less<>> statuses_;  // By the pod's UID.
  uint64_t version_ = 0;
  Signal changed_;
};

// For an event that the server did not send. Its client resumes its watch from this version.
std::string withVersion(std::string_view object, uint64_t version);

}  // namespace postern::api_cache
