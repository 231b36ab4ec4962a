#pragma once

#include <functional>

#include "tenant/names.h"

// Cuts what a kubelet reports down to the tenant's part. What is not known to be harmless goes.
namespace postern::tenant::proxy {

// Whose copy a host pod or claim is. Null if it is not this tenant's.
using FindOwner = std::function<const tenant::Owner*(kube::Kind, const kube::ObjectName&)>;

// "metrics" or "stats": the subresource of nodes that a kubelet would ask about. Empty for a path
// that is not served.
std::string_view kubeletSubresourceOf(std::string_view path);

// Takes Prometheus's text format, line by line.
class MetricsFilter {
 public:
  explicit MetricsFilter(FindOwner findOwner) : findOwner_(std::move(findOwner)) {}

  void add(std::string_view line);
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  FindOwner findOwner_;
  std::string family_;
  std::string heading_;  // Of a family that has yet to show a sample.
  std::string text_;
};

json::Value filterSummary(const json::Value& summary, const FindOwner& findOwner);

}  // namespace postern::tenant::proxy
