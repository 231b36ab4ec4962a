#include "kube/kubelet_metrics.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace postern::kube {
namespace {

bool isMetricsName(std::string_view text) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == ':'; };
  return !text.empty() && std::ranges::all_of(text, fits);
}

}  // namespace

bool isKubeletMetricsPath(std::string_view path) {
  return path == "/metrics" || path == "/metrics/cadvisor" || path == "/metrics/probes" ||
         path == "/metrics/resource";
}

std::optional<MetricSample> MetricSample::parse(std::string_view line) {
  MetricSample sample{line.substr(0, line.find_first_of("{ "))};
  line.remove_prefix(sample.name.size());
  if (line.starts_with('{')) {
    for (line.remove_prefix(1); !line.starts_with('}');) {
      const auto parts = cut(line, "=\"");
      if (!parts || !isMetricsName(trim(parts->first))) return std::nullopt;
      line = parts->second;
      size_t end = 0;
      while (end < line.size() && line[end] != '"') end += line[end] == '\\' ? 2U : 1U;
      if (end >= line.size()) return std::nullopt;
      sample.labels.emplace_back(trim(parts->first), line.substr(0, end));
      line.remove_prefix(end + 1);
      if (line.starts_with(',')) line.remove_prefix(1);
    }
    line.remove_prefix(1);
  }
  sample.rest = line;
  if (!isMetricsName(sample.name) || !line.starts_with(' ') ||
      line.find_first_of("{\"") != line.npos)
    return std::nullopt;
  return sample;
}

std::string MetricSample::text() const {
  std::vector<std::string> pairs;
  pairs.reserve(labels.size());
  for (const auto& [key, value] : labels) pairs.push_back(fmt::format("{}=\"{}\"", key, value));
  if (pairs.empty()) return fmt::format("{}{}\n", name, rest);
  return fmt::format("{}{{{}}}{}\n", name, joinWith(pairs, ","), rest);
}

std::string MetricSample::label(std::string_view key) const {
  const auto found = std::ranges::find(labels, key, &decltype(labels)::value_type::first);
  return found != labels.end() ? found->second : "";
}

}  // namespace postern::kube
