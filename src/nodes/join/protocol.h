#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/error.h"
#include "base/json.h"

// Joining gives a machine a node's name and certificates in return for a token. The routes are
// k3s's, so that its agents join too, with a few of Postern's own. This is what client/ and server/
// agree on.
namespace postern::join {

constexpr std::string_view kRegisterPath = "/postern/v1/register";
constexpr std::string_view kLabelsAndTaintsPath = "/postern/v1/marks";
constexpr std::string_view kServersPath = "/postern/v1/servers";
constexpr std::string_view kRehearsalPath = "/postern/v1/rehearsal";
constexpr std::string_view kRehearsalKeyHeader = "postern-node-key";
constexpr std::string_view kRenewalPrefix = "/postern/v1/certificates/";
constexpr std::string_view kRecoveryPrefix = "/postern/v1/recovery/";

// What each certificate that a node can ask for is called, in routes, files and records.
constexpr std::string_view kKubeletServing = "serving-kubelet";
constexpr std::string_view kKubeletClient = "client-kubelet";
constexpr std::string_view kKubeProxyClient = "client-kube-proxy";
constexpr std::string_view kControllerClient =
    "client-controller";  // Its route has the program's name too.

inline bool isWaiting(const Error& error) { return error.cause == Cause::AwaitsApproval; }

// /ping answers this header with one as long, so that a caller can try large packets both ways.
constexpr std::string_view kPaddingHeader = "postern-padding";
// More than a jumbo frame.
constexpr size_t kLargestPadding = size_t{10} * 1024;

// Postern's own key in the answer to /v1-PROGRAM/config. It is true with --pod-network.
constexpr std::string_view kPodNetworkKey = "PosternPodNetwork";

// A range in the answer to /v1-PROGRAM/config, as Go writes a net.IPNet.
json::Object rangeForGo(const Cidr& range);
// The ranges in that answer, under KEYs or else KEY.
std::vector<Cidr> rangesUnder(const json::Value& config, const std::string& key);

}  // namespace postern::join
