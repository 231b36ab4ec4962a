#include "tenant/proxy/rules/kubelet_reports.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/json_edit.h"
#include "kube/kubelet_metrics.h"

namespace postern::tenant::proxy {
namespace {

// Labels whose values name nothing on the host.
constexpr auto kPlainLabels = std::to_array<std::string_view>(
    {"code",      "container_state", "container_type", "cpu",      "failure_type",
     "le",        "major",           "method",         "minor",    "node",
     "operation", "operation_type",  "probe_type",     "quantile", "result",
     "scope",     "state",           "static",         "status",   "tcp_state",
     "type",      "udp_state",       "ulimit",         "verb"});
// And those that, in a sample of the tenant's pod, it has chosen itself.
constexpr auto kPodLabels = std::to_array<std::string_view>({"container", "image", "interface"});

bool isPlain(std::string_view key, std::string_view value) {
  return value.empty() || std::ranges::count(kPlainLabels, key) > 0 ||
         (key == "device" && value.starts_with("/dev/") && !value.substr(5).contains('/'));
}

bool isNodeTotal(const kube::MetricSample& sample) {
  return std::ranges::all_of(sample.labels, [](const auto& label) {
    return isPlain(label.first, label.second) || (label.first == "id" && label.second == "/");
  });
}

// False if it is someone else's.
bool makeTenants(kube::MetricSample& sample, const FindOwner& findOwner) {
  const bool ofPod = !sample.label("pod").empty();
  const std::string_view subject = ofPod ? "pod" : "persistentvolumeclaim";
  if (sample.label(subject).empty()) return isNodeTotal(sample);
  const tenant::Owner* owner = findOwner(ofPod ? kube::kPods : kube::kClaims,
                                         {sample.label("namespace"), sample.label(subject)});
  if (owner == nullptr) return false;
  for (auto& [key, value] : sample.labels) {
    if (key == subject) {
      value = owner->name.name;
    } else if (key == "namespace") {
      value = owner->name.inNamespace;
    } else if (key == "uid" || key == "pod_uid") {
      value = owner->uid;
    } else if (!isPlain(key, value) && std::ranges::count(kPodLabels, key) == 0) {
      // Such as a cgroup's path. Without the label, a restarted container's series would collide.
      value = sha256(value).substr(0, 16);
    }
  }
  return true;
}

void renameClaim(json::Value& volume, const FindOwner& findOwner) {
  const tenant::Owner* owner = findOwner(
      kube::kClaims, {json::text(volume, "/pvcRef/namespace"), json::text(volume, "/pvcRef/name")});
  json::remove(volume, {"/pvcRef"});
  if (owner == nullptr) return;
  json::put(volume, "/pvcRef",
            json::Object{{"name", owner->name.name}, {"namespace", owner->name.inNamespace}});
}

}  // namespace

std::string_view kubeletSubresourceOf(std::string_view path) {
  if (path == "/stats/summary") return "stats";
  return kube::isKubeletMetricsPath(path) ? "metrics" : "";
}

void MetricsFilter::add(std::string_view line) {
  if (line.starts_with("# HELP ") || line.starts_with("# TYPE ")) {
    const std::string_view family = line.substr(7, line.find(' ', 7) - 7);
    if (family != family_) heading_.clear();
    family_ = family;
    if (heading_.size() < http::kSmallMessage) heading_.append(line).push_back('\n');
    return;
  }
  auto sample = line.starts_with('#') ? std::nullopt : kube::MetricSample::parse(line);
  if (!sample || !makeTenants(*sample, findOwner_)) return;
  if (sample->name.starts_with(family_)) text_ += std::exchange(heading_, "");
  text_ += sample->text();
}

json::Value filterSummary(const json::Value& summary, const FindOwner& findOwner) {
  json::Value kept = json::Object();
  json::copy(summary, kept,
             {"/node/nodeName", "/node/startTime", "/node/cpu", "/node/memory", "/node/swap",
              "/node/io", "/node/fs", "/node/runtime", "/node/rlimit"});
  json::Array pods;
  for (json::Value pod : json::items(summary, "/pods")) {
    const tenant::Owner* owner = findOwner(
        kube::kPods, {json::text(pod, "/podRef/namespace"), json::text(pod, "/podRef/name")});
    if (owner == nullptr) continue;
    json::put(pod, "/podRef",
              json::Object{{"name", owner->name.name},
                           {"namespace", owner->name.inNamespace},
                           {"uid", owner->uid}});
    json::forEach(pod, "/volume/*", [&](json::Value& volume) { renameClaim(volume, findOwner); });
    pods.push_back(std::move(pod));
  }
  json::put(kept, "/pods", std::move(pods));
  return kept;
}

}  // namespace postern::tenant::proxy
