#include "tenant/tenant_spec.h"

#include <algorithm>
#include <cctype>

#include "base/address.h"
#include "base/text.h"
#include "tenant/extra_kind.h"
#include "tenant/host_names.h"
#include "tenant/quota.h"

namespace postern::tenant {
namespace {

constexpr int64_t kTenantSpecFormat = 1;
constexpr std::string_view kControlPrefix = "postern-";
constexpr size_t kLongestLabel = 63;
// It leaves room for a fake kubelet's host name.
constexpr size_t kLongestDomain = 180;
// Those above are Kubernetes' own.
constexpr int32_t kHighestPriority = 1'000'000'000;
constexpr size_t kMostExtraKinds = 32;

template <typename T>
using Field = std::pair<const char*, T TenantSpec::*>;

constexpr std::array<Field<std::string>, 7> kTextFields{{
    {"name", &TenantSpec::name},
    {"controlNamespace", &TenantSpec::controlNamespace},
    {"hostNamespace", &TenantSpec::hostNamespace},
    {"clusterDomain", &TenantSpec::clusterDomain},
    {"podSecurity", &TenantSpec::podSecurity},
    {"advertise", &TenantSpec::advertised},
    {"maxPriority", &TenantSpec::maxPriority},
}};
constexpr std::array<Field<bool>, 4> kSwitchFields{{
    {"multiNamespace", &TenantSpec::isMultiNamespace},
    {"kubeletMetrics", &TenantSpec::servesKubeletMetrics},
    {"nodeChanges", &TenantSpec::passesNodeChanges},
    {"metricsApi", &TenantSpec::servesMetricsApi},
}};
constexpr std::array<Field<std::vector<std::string>>, 15> kListFields{{
    {"serviceCidr", &TenantSpec::serviceRanges},
    {"tlsSan", &TenantSpec::tlsSans},
    {"allowEgress", &TenantSpec::allowedRanges},
    {"denyEgress", &TenantSpec::deniedRanges},
    {"allowControlEgress", &TenantSpec::controlRanges},
    {"allowIngress", &TenantSpec::ingressSources},
    {"ingressHost", &TenantSpec::ingressHosts},
    {"quota", &TenantSpec::quota},
    {"defaultRequests", &TenantSpec::defaultRequests},
    {"defaultLimits", &TenantSpec::defaultLimits},
    {"storageClass", &TenantSpec::storageClasses},
    {"ingressClass", &TenantSpec::ingressClasses},
    {"runtimeClass", &TenantSpec::runtimeClasses},
    {"syncKind", &TenantSpec::syncedKinds},
    {"importKind", &TenantSpec::importedKinds},
}};

// "allowEgress" is set by --allow-egress.
std::string optionOf(std::string_view key) {
  std::string option;
  for (const char c : key) {
    if (std::isupper(c) != 0) option += '-';
    option += c;
  }
  return lowerCase(option);
}

bool isDnsLabel(const std::string& text) {
  return isDnsName(text) && !text.contains('.') && text.size() <= kLongestLabel;
}

std::unexpected<Error> badField(std::string_view flag, const std::string& value,
                                std::string_view wanted) {
  return fail(Fault::Invalid, "--{}: \"{}\" is not {}", flag, printable(value, 80), wanted);
}

Result<> checkRanges(const TenantSpec& tenantSpec) {
  for (const auto& [flag, texts] : {std::pair("service-cidr", &tenantSpec.serviceRanges),
                                    {"allow-egress", &tenantSpec.allowedRanges},
                                    {"deny-egress", &tenantSpec.deniedRanges}}) {
    if (const auto ranges = parseCidrs(*texts); !ranges) return ranges.error().within("--{}", flag);
  }
  for (const std::string& text : tenantSpec.controlRanges) {
    if (!parseRangeAndPort(text)) return badField("allow-control-egress", text, "CIDR:PORT");
  }
  const std::vector<Cidr> services = parseCidrs(tenantSpec.serviceRanges).value();
  const auto v4 = std::ranges::count_if(services, [](auto& one) { return one.network().isV4(); });
  if (v4 > 1 || std::ssize(services) - v4 > 1)
    return fail(Fault::Invalid, "--service-cidr: give one range, or one of each family");
  return {};
}

Result<> checkAddresses(const TenantSpec& tenantSpec) {
  for (const std::string& name : tenantSpec.tlsSans) {
    if (!Ip::parse(name) && !isHostPattern(name))
      return badField("tls-san", name, "a lower-case name or an address");
  }
  for (const std::string& name : tenantSpec.ingressHosts) {
    if (!isHostPattern(name))
      return badField("ingress-host", name, "a lower-case name or *.DOMAIN");
  }
  for (const std::string& source : tenantSpec.ingressSources) {
    if (!Cidr::parse(source) && !isDnsLabel(source))
      return badField("allow-ingress", source, "a range or a namespace's name");
  }
  if (tenantSpec.advertised.empty()) return {};
  const auto address = HostPort::parse(tenantSpec.advertised);
  if (!address || !address->ip() || address->ip()->isMachineLocal() || address->port == 0)
    return badField("advertise", tenantSpec.advertised, "an IP:PORT that pods can reach");
  return {};
}

Result<> checkResources(const TenantSpec& tenantSpec) {
  if (const auto quota = parseQuota(tenantSpec.quota); !quota)
    return quota.error().within("--quota");
  for (const auto& [flag, entries] : {std::pair("default-requests", &tenantSpec.defaultRequests),
                                      {"default-limits", &tenantSpec.defaultLimits}}) {
    if (const auto read = parseQuantities(*entries); !read)
      return read.error().within("--{}", flag);
  }
  if (!tenantSpec.maxPriority.empty() &&
      tenantSpec.priorityCeiling().value_or(INT32_MAX) > kHighestPriority) {
    return badField("max-priority", tenantSpec.maxPriority, "a number of up to 1000000000");
  }
  return {};
}

Result<> checkKinds(const TenantSpec& tenantSpec) {
  for (const auto& [flag, names] : {std::pair("storage-class", &tenantSpec.storageClasses),
                                    {"ingress-class", &tenantSpec.ingressClasses},
                                    {"runtime-class", &tenantSpec.runtimeClasses}}) {
    for (const std::string& name : *names) {
      if (name != "*" && !isDnsName(name)) return badField(flag, name, "a class's name or *");
    }
  }
  std::set<std::string> named;
  for (const auto& [flag, texts] : {std::pair("sync-kind", &tenantSpec.syncedKinds),
                                    {"import-kind", &tenantSpec.importedKinds}}) {
    for (const std::string& text : *texts) {
      const auto kind = ExtraKind::parse(text);
      if (!kind) return kind.error().within("--{}", flag);
      if (!named.insert(kind->definition()).second)
        return fail(Fault::Invalid, "--{}: {} is named twice", flag, kind->definition());
      if (named.size() > kMostExtraKinds)
        return fail(Fault::Invalid, "--{}: the limit is {} kinds", flag, kMostExtraKinds);
    }
  }
  return {};
}

}  // namespace

Result<> checkTenantName(const std::string& name) {
  if (isDnsLabel(name) && isDnsLabel(controlNamespaceOf(name))) return {};
  return fail(Fault::Invalid,
              "\"{}\" is not a tenant's name: it takes up to {} lower-case letters, digits and "
              "inner hyphens",
              printable(name, 80), kLongestLabel - kControlPrefix.size());
}

std::string controlNamespaceOf(const std::string& tenant) {
  return std::string(kControlPrefix) + tenant;
}

Result<> TenantSpec::check() const {
  TRY(checkTenantName(name));
  if (controlNamespace != controlNamespaceOf(name))
    return fail(Fault::Invalid, "the control namespace must be {}", controlNamespaceOf(name));
  if (!isDnsLabel(hostNamespace))
    return badField("host-namespace", hostNamespace, "a namespace's name");
  if (hostNamespace.starts_with(kControlPrefix) || hostNamespace.starts_with("kube-")) {
    return fail(Fault::Invalid, "--host-namespace: names that begin with {} or kube- are reserved",
                kControlPrefix);
  }
  if (!isDnsName(clusterDomain) || clusterDomain.size() > kLongestDomain)
    return badField("cluster-domain", clusterDomain, "a lower-case domain of up to 180 bytes");
  if (podSecurity != "baseline" && podSecurity != "restricted" && podSecurity != "privileged")
    return badField("pod-security", podSecurity, "one of: restricted, baseline, privileged");
  TRY(checkRanges(*this));
  TRY(checkResources(*this));
  TRY(checkKinds(*this));
  return checkAddresses(*this);
}

std::optional<int32_t> TenantSpec::priorityCeiling() const {
  return parseNumber<int32_t>(maxPriority);
}

void TenantSpec::inherit(const TenantSpec& earlier, const std::set<std::string>& givenOptions) {
  TenantSpec chosen = earlier;
  const std::set<std::string> found(earlier.hostRanges.begin(), earlier.hostRanges.end());
  std::erase_if(chosen.deniedRanges, [&](const std::string& one) { return found.contains(one); });
  const auto take = [&](const auto& fields) {
    for (const auto& [key, field] : fields) {
      if (!givenOptions.contains(optionOf(key))) this->*field = chosen.*field;
    }
  };
  take(kTextFields);
  take(kSwitchFields);
  take(kListFields);
}

void TenantSpec::denyHostRanges(const std::vector<std::string>& ranges) {
  const std::set<std::string> given(deniedRanges.begin(), deniedRanges.end());
  for (const std::string& range : ranges) {
    if (given.contains(range)) continue;
    deniedRanges.push_back(range);
    hostRanges.push_back(range);
  }
}

Result<std::pair<Cidr, uint16_t>> parseRangeAndPort(const std::string& text) {
  const size_t colon = text.rfind(':');
  const auto port = parseNumber<uint16_t>(text.substr(colon + 1));
  if (colon == std::string::npos || text.find('/') > colon || port.value_or(0) == 0)
    return fail(Fault::Invalid, "it is not CIDR:PORT");
  TRY_ASSIGN(const Cidr range, Cidr::parse(text.substr(0, colon)));
  return std::pair(range, *port);
}

Result<TenantSpec> TenantSpec::fromJson(const json::Value& stored) {
  const int64_t format = json::number(stored, "/format");
  if (format > kTenantSpecFormat) {
    return fail(Fault::Invalid, "it has format {}, from a newer Postern; this one reads up to {}",
                format, kTenantSpecFormat);
  }
  if (format != kTenantSpecFormat) return fail(Fault::Invalid, "it is damaged: it has no format");
  TenantSpec tenantSpec;
  const auto at = [](const char* key) { return std::string("/") + key; };
  for (const auto& [key, field] : kTextFields) tenantSpec.*field = json::text(stored, at(key));
  for (const auto& [key, field] : kSwitchFields) tenantSpec.*field = json::flag(stored, at(key));
  for (const auto& [key, field] : kListFields) tenantSpec.*field = json::texts(stored, at(key));
  tenantSpec.hostRanges = json::texts(stored, "/hostRanges");
  tenantSpec.rights = std::max<int64_t>(json::number(stored, "/rights"), 1);
  // A tenant that was made before classes could be chosen has them all.
  if (json::at(stored, "/storageClass").is_null())
    tenantSpec.storageClasses = tenantSpec.runtimeClasses = {"*"};
  if (const auto sound = tenantSpec.check(); !sound) return sound.error().within("it is damaged");
  return tenantSpec;
}

json::Object TenantSpec::toJson() const {
  json::Object stored;
  stored["format"] = kTenantSpecFormat;
  for (const auto& [key, field] : kTextFields) stored[key] = this->*field;
  for (const auto& [key, field] : kSwitchFields) stored[key] = this->*field;
  for (const auto& [key, field] : kListFields) stored[key] = json::arrayOf(this->*field);
  stored["rights"] = rights;
  if (!hostRanges.empty()) stored["hostRanges"] = json::arrayOf(hostRanges);
  return stored;
}

}  // namespace postern::tenant
