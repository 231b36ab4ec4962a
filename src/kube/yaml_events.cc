#include "kube/yaml_events.h"

#include <yaml.h>

#include <algorithm>
#include <array>
#include <map>
#include <new>

#include "base/bytes.h"
#include "base/encoding.h"
#include "base/scope_exit.h"

namespace postern::kube {
namespace {

// A value has a key, a start and an end.
constexpr size_t kMostYamlEvents = 3 * kMostYamlValues;
// libyaml compares each %TAG directive with all before it, and copies its prefix at each use.
constexpr ptrdiff_t kMostPercentSigns = 10'000;
constexpr size_t kLongestTag = 256;

std::string_view yamlText(const yaml_char_t* text) {
  return text != nullptr ? reinterpret_cast<const char*>(text) : "";
}

int lineAt(const yaml_mark_t& mark) { return static_cast<int>(mark.line) + 1; }

// libyaml's messages are fixed strings, so none quotes the file.
std::unexpected<Error> refusalOf(const yaml_parser_t& parser, std::string_view bytes) {
  if (parser.error == YAML_MEMORY_ERROR) throw std::bad_alloc();
  const std::string_view problem = parser.problem;
  if (parser.error == YAML_READER_ERROR) {
    return fail(Fault::Invalid, "line {}: {}; save the file as UTF-8 text",
                std::ranges::count(bytes.substr(0, parser.problem_offset), '\n') + 1, problem);
  }
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kPlainer{{
      {"found character that cannot start any token",
       "YAML allows no tab as indentation, no code fence, and no unquoted value that begins with "
       "`, @ or %"},
      {"could not find expected ':'",
       "a key needs a colon and a space after it, and a non-breaking space will not do"},
      {"found unexpected end of stream", "a quote is never closed"},
  }};
  const int line = lineAt(parser.problem_mark);
  const int start = parser.context != nullptr ? lineAt(parser.context_mark) : line;
  for (const auto& [theirs, ours] : kPlainer) {
    if (problem == theirs) return fail(Fault::Invalid, "line {}: {}", start, ours);
  }
  if (start == line) return fail(Fault::Invalid, "line {}: {}", line, problem);
  return fail(Fault::Invalid, "line {}: {}, {} that began on line {}", line, problem,
              parser.context, start);
}

// To YAML these characters are letters. Where its punctuation would stand, they most likely came
// from a web page or a word processor, and the value is not the one that its writer sees.
std::string_view lookalikeIn(std::string_view plain) {
  if (std::ranges::all_of(plain, [](unsigned char c) { return c < 0x80; })) return {};
  for (const char* quote : {"\u201c", "\u201d", "\u201e", "\u2018", "\u2019"}) {
    if (plain.starts_with(quote)) return "a curly quote is not a quote";
  }
  if (plain.starts_with("\u2013 ") || plain.starts_with("\u2014 "))
    return "a long dash does not begin a list item";
  for (const std::string blank :
       {"\u00a0", "\u2007", "\u202f", "\u3000", "\u200b", "\u2060", "\ufeff"}) {
    if (plain.starts_with(blank) || plain.ends_with(blank) || plain.starts_with("-" + blank) ||
        plain.contains(":" + blank) || plain.contains(blank + "#")) {
      return "a non-breaking or zero-width space is not a space";
    }
  }
  return {};
}

class YamlRecorder {
 public:
  Result<> record(const yaml_event_t& event) {
    using enum YamlEvent::Kind;
    line_ = lineAt(event.start_mark);
    const auto& data = event.data;
    switch (event.type) {
      case YAML_SCALAR_EVENT: return addScalar(event);
      case YAML_ALIAS_EVENT: return addAlias(yamlText(data.alias.anchor));
      case YAML_SEQUENCE_START_EVENT:
        ++depth_;
        return add({List}, data.sequence_start.anchor, data.sequence_start.tag);
      case YAML_MAPPING_START_EVENT:
        ++depth_;
        return add({Map}, data.mapping_start.anchor, data.mapping_start.tag);
      case YAML_SEQUENCE_END_EVENT:
      case YAML_MAPPING_END_EVENT: --depth_; return add({End});
      default: return {};
    }
  }

  std::vector<YamlEvent> events;

 private:
  Result<> addScalar(const yaml_event_t& event) {
    const auto& given = event.data.scalar;
    const std::string_view tag = yamlText(given.tag);
    YamlEvent scalar{.kind = YamlEvent::Kind::Scalar,
                     .text = std::string(asText(given.value, given.length)),
                     .isPlain = tag.empty() && given.style == YAML_PLAIN_SCALAR_STYLE};
    // At once, since the syntax error that may follow from one would not name it.
    if (const auto doubt = lookalikeIn(scalar.text); scalar.isPlain && !doubt.empty()) {
      return refuse(fmt::format(
          "in YAML {}; replace it, or put the value in straight quotes to keep it", doubt));
    }
    static constexpr std::array<std::string_view, 5> kNulls{"", "~", "null", "Null", "NULL"};
    if ((scalar.isPlain || tag == YAML_NULL_TAG) && std::ranges::count(kNulls, scalar.text) > 0)
      scalar.kind = YamlEvent::Kind::Null;
    if (tag == "tag:yaml.org,2002:binary") {
      auto decoded = fromBase64(scalar.text);
      if (!decoded) return refuse("a !!binary value is not base64");
      scalar.text = *std::move(decoded);
    }
    return add(std::move(scalar), given.anchor, given.tag);
  }

  Result<> addAlias(std::string_view name) {
    const auto found = anchors_.find(name);
    if (found == anchors_.end())
      return refuse("this alias has no anchor; quote a value that begins with *");
    return add({.kind = YamlEvent::Kind::Alias, .anchored = found->second});
  }

  Result<> add(YamlEvent event, const yaml_char_t* anchor = nullptr,
               const yaml_char_t* tag = nullptr) {
    if (events.size() == kMostYamlEvents || depth_ > kDeepestYaml + 1)
      return refuse("the document is too large or too deep");
    if (yamlText(tag).size() > kLongestTag) return refuse("this tag is too long");
    if (anchor != nullptr) anchors_[std::string(yamlText(anchor))] = events.size();
    event.line = line_;
    events.push_back(std::move(event));
    return {};
  }

  [[nodiscard]] Result<> refuse(std::string_view why) const {
    return fail(Fault::Invalid, "line {}: {}", line_, why);
  }

  std::map<std::string, size_t, std::less<>> anchors_;
  int line_ = 0;
  int depth_ = 0;
};

}  // namespace

Result<std::vector<YamlEvent>> yamlEventsIn(std::string_view bytes) {
  if (bytes.empty()) return {};  // libyaml takes no null pointer.
  if (std::ranges::count(bytes, '%') > kMostPercentSigns) {
    return fail(Fault::Invalid, "the document is too large: it has over {} percent signs",
                kMostPercentSigns);
  }
  yaml_parser_t parser;
  if (yaml_parser_initialize(&parser) == 0) throw std::bad_alloc();
  const ScopeExit deleteParser([&] { yaml_parser_delete(&parser); });
  yaml_parser_set_input_string(&parser, asOctets(bytes.data()), bytes.size());

  for (YamlRecorder recorder;;) {
    yaml_event_t event;
    if (yaml_parser_parse(&parser, &event) == 0) return refusalOf(parser, bytes);
    const ScopeExit deleteEvent([&] { yaml_event_delete(&event); });
    if (event.type == YAML_STREAM_END_EVENT) return std::move(recorder.events);
    TRY(recorder.record(event));
  }
}

}  // namespace postern::kube
