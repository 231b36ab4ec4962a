#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kube/kinds.h"
#include "kube/labels.h"
#include "tenant/tenant_spec.h"

namespace postern::tenant {

using kube::ObjectName;

// The marks on a host copy. They are vcluster's, so tools that read those read these.
constexpr std::string_view kMarkPrefix = "vcluster.loft.sh/";
constexpr std::string_view kTenantLabel = "vcluster.loft.sh/managed-by";
constexpr std::string_view kNamespaceLabel = "vcluster.loft.sh/namespace";
constexpr std::string_view kNameAnnotation = "vcluster.loft.sh/object-name";
constexpr std::string_view kNamespaceAnnotation = "vcluster.loft.sh/object-namespace";
constexpr std::string_view kUidAnnotation = "vcluster.loft.sh/object-uid";
// On a pod's copy: the containers that are the tenant's, with commas between. The host may add
// others.
constexpr std::string_view kContainersAnnotation = "postern/containers";
// On the Service, in the control namespace, that stands for a node's kubelet.
constexpr std::string_view kNodeAnnotation = "vcluster.loft.sh/node";

// The tenant's object that a host object is a copy of.
struct Owner {
  bool operator==(const Owner&) const = default;

  ObjectName name;
  std::string uid;
};

// The parts with hyphens between them, in at most 63 bytes: a hash stands for the end of more.
std::string joinName(const std::vector<std::string>& parts);

// What a tenant's objects are called on the host. Two of them can have one name there, so a name
// proves nothing: `ownerOf` says whose a copy is.
class Names {
 public:
  explicit Names(TenantSpec tenantSpec) : tenantSpec_(std::move(tenantSpec)) {}

  [[nodiscard]] const std::string& tenant() const { return tenantSpec_.name; }

  // A name with no namespace is a Namespace's.
  [[nodiscard]] ObjectName onHost(const ObjectName& object) const;
  [[nodiscard]] std::string hostNamespaceOf(const std::string& inNamespace) const;
  // What all of the tenant's host namespaces end with, in multi-namespace mode.
  [[nodiscard]] std::string namespaceSuffix() const;
  // What selectors use there. No controller or policy of the host's knows such a key.
  [[nodiscard]] std::string labelKey(const std::string& key) const;

  // The host's PriorityClass for the tenant's pods that have this priority.
  [[nodiscard]] std::string priorityClass(int64_t priority, bool preempts) const;

  // A message of the host's about an object's copy, with the names that the tenant knows.
  [[nodiscard]] std::string inTenantsWords(const ObjectName& object,
                                           std::string_view message) const;

  // The fake kubelet's host name, and its Service in the control namespace.
  [[nodiscard]] std::string nodeHostName(const std::string& node) const;
  [[nodiscard]] std::string nodeService(const std::string& node) const;

  // Nobody's, unless it has this tenant's mark and the name that its owner's would be given.
  [[nodiscard]] std::optional<Owner> ownerOf(const json::Value& copy) const;
  // Gives an object its name on the host, and the marks that `ownerOf` reads.
  void mark(json::Value& copy, const Owner& owner) const;

 private:
  TenantSpec tenantSpec_;
};

}  // namespace postern::tenant
