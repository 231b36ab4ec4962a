#include "kube/yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <sstream>

#include "base/file.h"
#include "base/text.h"
#include "kube/pasted_yaml.h"

namespace postern::kube {
namespace {

// Aliases and tag prefixes can make a short document endless.
constexpr int kMostValues = 100'000;
constexpr size_t kMostTextBytes = size_t{16} << 20;
constexpr int kDeepest = 64;
// Enough for the most values, written as JSON.
constexpr size_t kMostPunctuation = size_t{7} * kMostValues;

// What a document has come to so far.
class YamlBudget {
 public:
  void addValue(const YAML::Mark& mark) {
    if (++values_ > kMostValues)
      throw YAML::Exception(mark, "the document is too large or too deep");
  }
  void addText(const YAML::Mark& mark, const std::string& text) {
    bytes_ += text.size();
    if (bytes_ <= kMostTextBytes) return;
    throw YAML::Exception(
        mark, fmt::format("the document is too large: its aliases or tags expand to over {} MiB",
                          kMostTextBytes >> 20));
  }

 private:
  int values_ = 0;
  size_t bytes_ = 0;
};

// yaml-cpp holds every token of a bracket before it reports the first, at some 200 bytes each.
Result<> checkPunctuation(std::string_view text) {
  constexpr std::string_view kMarks = "[]{},:?&*!#|>'\"";
  const auto count = std::ranges::count_if(text, [&](char c) { return kMarks.contains(c); });
  if (static_cast<size_t>(count) <= kMostPunctuation) return {};
  return fail(Fault::Invalid, "the document is too large: it has over {} punctuation marks",
              kMostPunctuation);
}

// A first pass that keeps nothing, for what would make LoadAll fill the memory: too many values, or
// a stray comma, where yaml-cpp finds an empty document and does not move on.
class YamlProgress final : YAML::EventHandler {
 public:
  static void check(const std::string& text) {
    std::istringstream input(text);
    YAML::Parser parser(input);
    YamlProgress progress;
    while (parser.HandleNextDocument(progress)) continue;
  }

 private:
  using Mark = const YAML::Mark&;
  using Text = const std::string&;
  using Style = YAML::EmitterStyle::value;

  void OnDocumentStart(Mark mark) override {
    if (std::exchange(lastStart_, mark.pos) == mark.pos)
      throw YAML::Exception(mark, "stray punctuation, such as a comma");
  }
  void OnDocumentEnd() override {}
  void OnNull(Mark mark, YAML::anchor_t) override { count(mark, {}); }
  void OnAlias(Mark mark, YAML::anchor_t) override { count(mark, {}); }
  void OnScalar(Mark mark, Text tag, YAML::anchor_t, Text) override { count(mark, tag); }
  void OnSequenceStart(Mark mark, Text tag, YAML::anchor_t, Style) override { count(mark, tag); }
  void OnSequenceEnd() override {}
  void OnMapStart(Mark mark, Text tag, YAML::anchor_t, Style) override { count(mark, tag); }
  void OnMapEnd() override {}

  // A key is reported as a value is, so two count as one.
  void count(Mark mark, Text tag) {
    if (++events_ % 2 == 0) budget_.addValue(mark);
    budget_.addText(mark, tag);
  }

  YamlBudget budget_;
  size_t events_ = 0;
  int lastStart_ = -1;
};

class YamlConverter {
 public:
  explicit YamlConverter(KeyLines* lines) : lines_(lines) {}

  // `prefix` is the node's path and a dot.
  json::Value toJson(const YAML::Node& node, int depth, const std::string& prefix) {
    if (depth > kDeepest)
      throw YAML::Exception(node.Mark(), "the document is too large or too deep");
    budget_.addValue(node.Mark());
    budget_.addText(node.Mark(), node.Scalar());
    if (node.IsScalar()) return json::Value(node.Scalar());
    if (node.IsMap()) return toObject(node, depth, prefix);
    if (!node.IsSequence()) return nullptr;
    json::Array array;
    for (const auto& item : node)
      array.push_back(toJson(item, depth + 1, pathOf(prefix, std::to_string(array.size())) + "."));
    return array;
  }

 private:
  // No known key has a longer one.
  static std::string pathOf(const std::string& prefix, const std::string& key) {
    return (prefix + key.substr(0, 200)).substr(0, 200);
  }

  json::Object toObject(const YAML::Node& map, int depth, const std::string& prefix) {
    json::Object object;
    json::Array merged;
    for (const auto& entry : map) {
      const std::string& key = entry.first.Scalar();
      budget_.addText(entry.first.Mark(), key);
      const std::string path = pathOf(prefix, key);
      if (object.contains(key)) {
        const auto first = std::find_if(map.begin(), map.end(),
                                        [&](const auto& one) { return one.first.Scalar() == key; });
        throw YAML::Exception(
            entry.first.Mark(),
            fmt::format("this key was already given on line {}", first->first.Mark().line + 1));
      }
      if (lines_ != nullptr) lines_->emplace(path, entry.first.Mark().line + 1);
      json::Value value = toJson(entry.second, depth + 1, path + ".");
      if (key == "<<" && value.is_object()) {
        merged.push_back(std::move(value));
      } else if (key == "<<" && value.is_array()) {
        for (json::Value& one : value.get_array()) merged.push_back(std::move(one));
      } else {
        object.emplace(key, std::move(value));
      }
    }
    for (const json::Value& other : merged) {
      if (!other.is_object()) throw YAML::Exception(map.Mark(), "<< takes only maps");
      for (const auto& entry : other.get_object()) object.emplace(entry.key(), entry.value());
    }
    return object;
  }

  KeyLines* lines_;
  YamlBudget budget_;
};

}  // namespace

Result<json::Value> parseYaml(std::string_view text, KeyLines* lines) {
  TRY_ASSIGN(const std::string clean, cleanYaml(text));
  TRY(checkPunctuation(clean));
  try {
    YamlProgress::check(clean);
    YAML::Node only;
    for (const YAML::Node& document : YAML::LoadAll(clean)) {
      if (document.IsNull()) continue;
      if (!only.IsNull()) throw YAML::Exception(document.Mark(), "a second document begins here");
      only.reset(document);
    }
    return YamlConverter(lines).toJson(only, 0, "");
  } catch (const YAML::Exception& problem) {
    return fail(Fault::Invalid, "line {}: {}", problem.mark.line + 1, printable(problem.msg));
  }
}

Result<json::Value> loadYaml(const std::string& path, KeyLines* lines) {
  TRY_ASSIGN(const std::string text, readFile(path));
  auto document = parseYaml(text, lines);
  if (!document) return document.error().within("{}", path);
  return document;
}

}  // namespace postern::kube
