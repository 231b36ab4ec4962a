#include "kube/yaml.h"

#include <map>
#include <vector>

#include "base/file.h"
#include "kube/yaml_events.h"

namespace postern::kube {
namespace {

constexpr size_t kMostTextBytes = size_t{16} << 20;

// Makes JSON of events, and refuses what could be read in two ways.
class YamlConverter {
 public:
  YamlConverter(std::vector<YamlEvent> events, KeyLines* lines)
      : events_(std::move(events)), lines_(lines) {}

  Result<json::Value> onlyDocument() {
    json::Value only;
    for (size_t at = 0; at < events_.size();) {
      if (events_[at].kind == Kind::Null) {
        ++at;
      } else if (only.is_null()) {
        TRY_ASSIGN(only, takeValue(at, 0, ""));
      } else {
        return fail(Fault::Invalid, "line {}: a second document begins here", events_[at].line);
      }
    }
    return only;
  }

 private:
  using Kind = YamlEvent::Kind;

  // Each of these moves `at` past what it takes. `prefix` is the value's path and a dot.
  Result<json::Value> takeValue(size_t& at, int depth, const std::string& prefix) {
    const YamlEvent& event = events_[at++];
    if (event.kind == Kind::Alias) {
      size_t anchored = event.anchored;
      return takeValue(anchored, depth, prefix);
    }
    if (depth > kDeepestYaml || ++values_ > kMostYamlValues)
      return fail(Fault::Invalid, "line {}: the document is too large or too deep", event.line);
    TRY(countText(event));
    if (event.kind == Kind::Null) return json::Value();
    if (event.kind == Kind::Scalar) return json::Value(event.text);
    return event.kind == Kind::Map ? takeMap(at, depth, prefix) : takeList(at, depth, prefix);
  }

  Result<json::Value> takeList(size_t& at, int depth, const std::string& prefix) {
    json::Array list;
    while (events_[at].kind != Kind::End) {
      const std::string path = pathOf(prefix, std::to_string(list.size()));
      TRY_ASSIGN(json::Value item, takeValue(at, depth + 1, path + "."));
      list.push_back(std::move(item));
    }
    ++at;
    return json::Value(std::move(list));
  }

  Result<json::Value> takeMap(size_t& at, int depth, const std::string& prefix) {
    json::Object map;
    std::map<std::string_view, int> given;
    while (events_[at].kind != Kind::End) {
      const YamlEvent& written = events_[at++];
      const YamlEvent& key = written.kind == Kind::Alias ? events_[written.anchored] : written;
      const int line = written.line;
      if (key.kind == Kind::List || key.kind == Kind::Map)
        return fail(Fault::Invalid, "line {}: a key cannot be a list or a map", line);
      TRY(countText(key));
      const bool merges = key.isPlain && key.text == "<<";
      if (const auto [first, isNew] = given.emplace(key.text, line); !isNew && !merges) {
        return fail(Fault::Invalid, "line {}: this key was already given on line {}", line,
                    first->second);
      }
      const std::string path = pathOf(prefix, key.text);
      if (lines_ != nullptr) lines_->emplace(path, line);
      TRY_ASSIGN(json::Value value, takeValue(at, depth + 1, path + "."));
      if (!merges) {
        map[key.text] = std::move(value);
      } else if (const Result<> merged = merge(std::move(value), map); !merged) {
        return merged.error().within("line {}", line);
      }
    }
    ++at;
    return json::Value(std::move(map));
  }

  // By YAML's rules a map's own key wins. In Kubernetes the later of the two does.
  static Result<> merge(json::Value value, json::Object& map) {
    json::Array sources;
    if (value.is_array()) {
      sources = std::move(value.get_array());
    } else {
      sources.push_back(std::move(value));
    }
    json::Object merged;
    for (const json::Value& source : sources) {
      if (!source.is_object()) return fail(Fault::Invalid, "<< takes only maps");
      for (const auto& entry : source.get_object()) merged.emplace(entry.key(), entry.value());
    }
    for (const auto& entry : merged) {
      const auto [place, isNew] = map.emplace(entry.key(), entry.value());
      if (!isNew && place->value() != entry.value())
        return fail(Fault::Invalid, "<< brings in a key that stands above it; put << first");
    }
    return {};
  }

  Result<> countText(const YamlEvent& event) {
    bytes_ += event.text.size();
    if (bytes_ > kMostTextBytes) {
      return fail(Fault::Invalid,
                  "line {}: the document is too large: its aliases expand to over {} MiB",
                  event.line, kMostTextBytes >> 20);
    }
    return {};
  }

  // No known key has a longer one.
  static std::string pathOf(const std::string& prefix, const std::string& key) {
    return (prefix + key.substr(0, 200)).substr(0, 200);
  }

  std::vector<YamlEvent> events_;
  KeyLines* lines_;
  size_t values_ = 0;
  size_t bytes_ = 0;
};

}  // namespace

Result<json::Value> parseYaml(std::string_view text, KeyLines* lines) {
  TRY_ASSIGN(std::vector<YamlEvent> events, yamlEventsIn(text));
  return YamlConverter(std::move(events), lines).onlyDocument();
}

Result<json::Value> loadYaml(const std::string& path, KeyLines* lines) {
  TRY_ASSIGN(const std::string text, readFile(path));
  auto document = parseYaml(text, lines);
  if (!document) return document.error().within("{}", path);
  return document;
}

}  // namespace postern::kube
