#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "kube/kinds.h"
#include "kube/labels.h"
#include "tenant/tenant_spec.h"

// How much of the host a tenant may take, in the words of a ResourceQuota.
namespace postern::tenant {

// By resource, such as "requests.cpu". CPU is in thousandths.
using Amounts = std::map<std::string, int64_t>;

// From RESOURCE=QUANTITY, as `tenant init` is given them.
Result<kube::Labels> parseQuantities(const std::vector<std::string>& entries);
Result<Amounts> parseQuota(const std::vector<std::string>& entries);

// Zero if it is no quantity.
int64_t amountOf(std::string_view resource, std::string_view quantity);
std::string formatAmount(std::string_view resource, int64_t amount);

// What a pod, a Service or a claim counts as.
Amounts usageOf(kube::Kind kind, const json::Value& object);

// Gives a pod's containers the requests and limits that they lack.
void addDefaultResources(json::Value& spec, const TenantSpec& tenantSpec);

}  // namespace postern::tenant
