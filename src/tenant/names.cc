#include "tenant/names.h"

#include <algorithm>
#include <cstdlib>

#include "base/crypto.h"
#include "base/json_edit.h"
#include "base/text.h"

namespace postern::tenant {
namespace {

constexpr size_t kLongestName = 63;
constexpr size_t kKeptOfLongName = 52;
// The host's controllers keep their own in every namespace.
constexpr std::string_view kRootCa = "kube-root-ca.crt";

std::string hashOf(const std::string& text, size_t digits) {
  return sha256(text).substr(0, digits);
}

// Whether `label` stands whole at that place, and not as a part of a longer name.
bool hasLabelAt(std::string_view text, size_t place, std::string_view label) {
  const auto isInLabel = [&](size_t at) {
    if (at >= text.size()) return false;
    const char c = text[at];
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-';
  };
  return !label.empty() && text.substr(place).starts_with(label) &&
         (place == 0 || !isInLabel(place - 1)) && !isInLabel(place + label.size());
}

}  // namespace

std::string joinName(const std::vector<std::string>& parts) {
  std::string whole = joinWith(parts, "-");
  if (whole.size() <= kLongestName) return whole;
  std::string kept = whole.substr(0, kKeptOfLongName);
  if (kept.ends_with('.')) kept.pop_back();
  return kept + "-" + hashOf(whole, 10);
}

ObjectName Names::onHost(const ObjectName& object) const {
  const auto& [inNamespace, name] = object;
  if (inNamespace.empty()) return {"", hostNamespaceOf(name)};
  if (!tenantSpec_.isMultiNamespace)
    return {tenantSpec_.hostNamespace, joinName({name, "x", inNamespace, "x", tenantSpec_.name})};
  return {hostNamespaceOf(inNamespace),
          name == kRootCa ? joinName({"vcluster", name, "x", tenantSpec_.name}) : name};
}

std::string Names::hostNamespaceOf(const std::string& inNamespace) const {
  if (!tenantSpec_.isMultiNamespace) return tenantSpec_.hostNamespace;
  return "vcluster-" + hashOf(inNamespace, 8) + namespaceSuffix();
}

std::string Names::namespaceSuffix() const {
  return "-" + hashOf(tenantSpec_.hostNamespace + "x" + tenantSpec_.name, 8);
}

std::string Names::labelKey(const std::string& key) const {
  return joinName({"vcluster.loft.sh/label", tenantSpec_.name, "x", hashOf(key, 10)});
}

std::string Names::priorityClass(int64_t priority, bool preempts) const {
  return fmt::format("postern-priority-{}{}{}{}", priority < 0 ? "minus" : "", std::abs(priority),
                     preempts ? "" : "never", namespaceSuffix());
}

// In one pass, since the tenant's names may hold the host's.
std::string Names::inTenantsWords(const ObjectName& object, std::string_view message) const {
  const ObjectName copy = onHost(object);
  // What a short name gains on the host, as those of the things that the object refers to do.
  const std::string suffix =
      object.inNamespace.empty() ? "" : onHost({object.inNamespace, "a"}).name.substr(1);
  std::string words;
  for (size_t at = 0; at < message.size();) {
    const std::string_view rest = message.substr(at);
    if (copy.name != object.name && rest.starts_with(copy.name)) {
      words += object.name;
      at += copy.name.size();
    } else if (hasLabelAt(message, at, copy.inNamespace)) {
      words += object.inNamespace;
      at += copy.inNamespace.size();
    } else if (!suffix.empty() && rest.starts_with(suffix)) {
      at += suffix.size();
    } else {
      words += message[at++];
    }
  }
  return words;
}

std::string Names::nodeHostName(const std::string& node) const {
  std::string label = node;
  std::ranges::replace(label, '.', '-');
  // With a hash, so that the nodes a.b and a-b stay apart.
  if (label != node) label += "-" + hashOf(node, 6);
  return joinName({label}) + ".nodes." + tenantSpec_.clusterDomain;
}

std::string Names::nodeService(const std::string& node) const {
  const std::string host = nodeHostName(node);
  return joinName({"node", host.substr(0, host.find('.'))});
}

std::optional<Owner> Names::ownerOf(const json::Value& copy) const {
  if (kube::labelOf(copy, kTenantLabel) != tenantSpec_.name) return std::nullopt;
  Owner owner{
      {kube::annotationOf(copy, kNamespaceAnnotation), kube::annotationOf(copy, kNameAnnotation)},
      kube::annotationOf(copy, kUidAnnotation)};
  if (owner.name.name.empty() || onHost(owner.name) != kube::nameOf(copy)) return std::nullopt;
  return owner;
}

void Names::mark(json::Value& copy, const Owner& owner) const {
  const ObjectName name = onHost(owner.name);
  kube::Labels labels = kube::labelsAt(copy, "/metadata/labels");
  kube::Labels annotations = kube::labelsAt(copy, "/metadata/annotations");
  labels[std::string(kTenantLabel)] = tenantSpec_.name;
  annotations[std::string(kNameAnnotation)] = owner.name.name;
  if (!owner.uid.empty()) annotations[std::string(kUidAnnotation)] = owner.uid;
  if (!name.inNamespace.empty()) {
    labels[std::string(kNamespaceLabel)] = owner.name.inNamespace;
    annotations[std::string(kNamespaceAnnotation)] = owner.name.inNamespace;
    json::put(copy, "/metadata/namespace", json::Value(name.inNamespace));
  }
  json::put(copy, "/metadata/name", json::Value(name.name));
  json::put(copy, "/metadata/labels", kube::toJson(labels));
  json::put(copy, "/metadata/annotations", kube::toJson(annotations));
}

}  // namespace postern::tenant
