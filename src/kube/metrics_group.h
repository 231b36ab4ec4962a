#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "kube/kinds.h"
#include "kube/request_info.h"
#include "kube/selectors.h"

// The shape of the API group metrics.k8s.io, which a server and a tenant's proxy both serve.
namespace postern::kube {

constexpr std::string_view kMetricsGroup = "metrics.k8s.io";
constexpr std::string_view kMetricsVersion = "metrics.k8s.io/v1beta1";
constexpr Kind kNodeMetrics{"/apis/metrics.k8s.io/v1beta1", "nodes", "NodeMetrics"};
constexpr Kind kPodMetrics{"/apis/metrics.k8s.io/v1beta1", "pods", "PodMetrics"};

// The group's item in an APIGroupDiscoveryList, or else in an APIGroupList.
json::Value metricsGroupEntry(bool isAggregated);
// The answer to a get of the group's path, or of its version's.
Result<json::Value> describeMetricsGroup(const RequestInfo& info);

// A get or a list.
struct MetricsQuery {
  // Refuses whatever would be authorized as one thing and answered with another, such as nodes in a
  // namespace.
  static Result<MetricsQuery> parse(const RequestInfo& info);

  // By the field selector.
  [[nodiscard]] bool selects(const ObjectName& object) const;
  [[nodiscard]] Error notFound(const ObjectName& object) const;

  Kind kind;
  std::vector<FieldTerm> fields;
};

}  // namespace postern::kube
