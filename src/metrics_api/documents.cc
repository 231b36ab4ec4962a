#include "metrics_api/documents.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "base/text.h"
#include "kube/metrics_group.h"
#include "net/http/query.h"

namespace postern::metrics_api {
namespace {

constexpr std::string_view kMetaVersion = "meta.k8s.io/v1";

std::string inLargestUnit(uint64_t value, uint64_t step,
                          std::initializer_list<std::string_view> units) {
  if (value == 0) return "0";
  const auto* unit = units.begin();
  for (; value % step == 0 && unit + 1 != units.end(); ++unit) value /= step;
  return fmt::format("{}{}", value, *unit);
}

// The sums, with the time and window of the earliest.
Figure totalOf(const Figures& figures) {
  Figure total{.time = NodeTime::max()};
  for (const auto& [container, figure] : figures) {
    if (figure.time < total.time) total.window = figure.window;
    total.time = std::min(total.time, figure.time);
    total.nanocores += figure.nanocores;
    total.memoryBytes += figure.memoryBytes;
  }
  return total;
}

std::string windowOf(const Figure& figure) {
  return fmt::format("{}s", static_cast<double>(figure.window.count()) / 1000);
}

json::Object usageOf(const Figure& figure) {
  return {{"cpu", cpuQuantity(figure.nanocores)}, {"memory", memoryQuantity(figure.memoryBytes)}};
}

json::Object metadataOf(const Subject& subject) {
  json::Object metadata{{"name", subject.name.name}};
  if (subject.isPod()) metadata["namespace"] = subject.name.inNamespace;
  metadata["creationTimestamp"] = formatTime(wallNow());
  if (!subject.labels.empty()) metadata["labels"] = kube::toJson(subject.labels);
  return metadata;
}

// Adds to `object`.
json::Object measured(json::Object object, const Subject& subject, const Figures& figures) {
  const Figure total = totalOf(figures);
  object["metadata"] = metadataOf(subject);
  object["timestamp"] = formatTime(std::chrono::floor<std::chrono::seconds>(total.time));
  object["window"] = windowOf(total);
  if (!subject.isPod()) {
    object["usage"] = usageOf(total);
    return object;
  }
  json::Array& containers = object["containers"].emplace_array();
  for (const auto& [name, figure] : figures)
    containers.push_back(json::Object{{"name", name}, {"usage", usageOf(figure)}});
  return object;
}

// By the first kind of JSON that it accepts and that is served.
bool prefersTable(std::string_view accept) {
  for (const std::string_view type : splitList(accept)) {
    const std::vector<std::string_view> parts = splitList(type, ';');
    const auto has = [&](std::string_view part) { return std::ranges::count(parts, part) > 0; };
    if (!has("application/json")) continue;
    if (has("as=Table") && has("g=meta.k8s.io") && has("v=v1")) return true;
    if (!type.contains("as=")) return false;
  }
  return false;
}

}  // namespace

std::string cpuQuantity(uint64_t nanocores) {
  return inLargestUnit(nanocores, 1000, {"n", "u", "m", "", "k"});
}

std::string memoryQuantity(uint64_t bytes) {
  return inLargestUnit(bytes, 1024, {"", "Ki", "Mi", "Gi", "Ti"});
}

Result<Layout> Layout::askedBy(const http::Request& request, kube::Kind kind) {
  if (!prefersTable(request.headers.get("accept"))) return Layout(kind, Form::Objects);
  const http::Query query(request.target);
  const std::string_view included = query.get("includeObject").value_or("");
  if (included.empty() || included == "Metadata") return Layout(kind, Form::RowsWithMetadata);
  if (included == "Object") return Layout(kind, Form::RowsWithObjects);
  if (included == "None") return Layout(kind, Form::Rows);
  return fail(Fault::Invalid, "includeObject must be None, Metadata or Object");
}

json::Object Layout::single(const Subject& subject, const Figures& figures) const {
  if (form_ == Form::Objects) return typed(subject, figures);
  json::Object table = emptyList();
  table["rows"].as_array().push_back(item(subject, figures));
  return table;
}

json::Object Layout::item(const Subject& subject, const Figures& figures) const {
  if (form_ == Form::Objects) return measured({}, subject, figures);
  const Figure total = totalOf(figures);
  json::Object row{{"cells", json::arrayOf({subject.name.name, cpuQuantity(total.nanocores),
                                            memoryQuantity(total.memoryBytes), windowOf(total)})},
                   {"object", nullptr}};
  if (form_ == Form::RowsWithObjects) row["object"] = typed(subject, figures);
  if (form_ == Form::RowsWithMetadata) {
    row["object"] = json::Object{{"kind", "PartialObjectMetadata"},
                                 {"apiVersion", kMetaVersion},
                                 {"metadata", metadataOf(subject)}};
  }
  return row;
}

json::Object Layout::emptyList() const {
  if (form_ == Form::Objects) {
    return {{"kind", fmt::format("{}List", kind_.name)},
            {"apiVersion", kube::kMetricsVersion},
            {"metadata", json::Object()},
            {"items", json::Array()}};
  }
  json::Array columns;
  for (const auto& [name, format] :
       {std::pair("Name", "name"), std::pair("cpu", "quantity"), std::pair("memory", "quantity"),
        std::pair("Window", "duration")}) {
    columns.push_back(json::Object{{"name", name},
                                   {"type", "string"},
                                   {"format", format},
                                   {"description", ""},
                                   {"priority", 0}});
  }
  return {{"kind", "Table"},
          {"apiVersion", kMetaVersion},
          {"metadata", json::Object()},
          {"columnDefinitions", std::move(columns)},
          {"rows", json::Array()}};
}

json::Object Layout::typed(const Subject& subject, const Figures& figures) const {
  return measured({{"kind", kind_.name}, {"apiVersion", kube::kMetricsVersion}}, subject, figures);
}

}  // namespace postern::metrics_api
