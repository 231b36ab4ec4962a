#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// What a kubelet serves in Prometheus's text format. A node writes it, so none of it is trusted.
namespace postern::kube {

// "/metrics", and the like. A kubelet authorizes these as nodes/metrics.
bool isKubeletMetricsPath(std::string_view path);

// One line that is no comment. It refers to the line's text.
struct MetricSample {
  // Values stay escaped. Nothing if the line is malformed.
  static std::optional<MetricSample> parse(std::string_view line);

  // Empty if it has none with that key.
  [[nodiscard]] std::string label(std::string_view key) const;
  [[nodiscard]] std::string text() const;

  std::string_view name;
  std::vector<std::pair<std::string_view, std::string>> labels;
  std::string_view rest;  // From the space before the value.
};

}  // namespace postern::kube
