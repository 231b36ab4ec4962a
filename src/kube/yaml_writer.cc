#include "kube/yaml_writer.h"

#include <yaml.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <functional>
#include <string_view>

#include "base/text.h"

namespace postern::kube {
namespace {

// libyaml quotes what would break the syntax, but not what would be read as a number or a truth.
yaml_scalar_style_t styleOfText(std::string_view text) {
  constexpr std::array<std::string_view, 9> kKeywords{"y",  "yes", "true",  "on",  "n",
                                                      "no", "off", "false", "null"};
  if (text.contains('\n')) return YAML_LITERAL_SCALAR_STYLE;
  const bool isWord =
      !text.empty() && (std::isalpha(static_cast<unsigned char>(text[0])) != 0 || text[0] == '/');
  return isWord && std::ranges::count(kKeywords, lowerCase(text)) == 0
             ? YAML_PLAIN_SCALAR_STYLE
             : YAML_DOUBLE_QUOTED_SCALAR_STYLE;
}

class YamlWriter {
 public:
  YamlWriter() : isSound_(yaml_emitter_initialize(&emitter_) == 1) {
    yaml_emitter_set_output(&emitter_, append, &text_);
    yaml_emitter_set_width(&emitter_, -1);
  }
  YamlWriter(const YamlWriter&) = delete;
  YamlWriter& operator=(const YamlWriter&) = delete;
  ~YamlWriter() { yaml_emitter_delete(&emitter_); }

  Result<std::string> write(const std::vector<json::Object>& documents) {
    emit(yaml_stream_start_event_initialize, YAML_UTF8_ENCODING);
    for (const json::Object& document : documents) {
      emit(yaml_document_start_event_initialize, nullptr, nullptr, nullptr, /*implicit=*/1);
      writeValue(document);
      emit(yaml_document_end_event_initialize, /*implicit=*/1);
    }
    emit(yaml_stream_end_event_initialize);
    if (!isSound_) return fail(Fault::Invalid, "YAML cannot hold a text that is not UTF-8");
    return text_;
  }

 private:
  static int append(void* text, unsigned char* bytes, size_t size) {
    static_cast<std::string*>(text)->append(bytes, bytes + size);
    return 1;
  }

  template <typename Initialize, typename... Args>
  void emit(Initialize initialize, Args... args) {
    yaml_event_t event;
    isSound_ =
        isSound_ && initialize(&event, args...) == 1 && yaml_emitter_emit(&emitter_, &event) == 1;
  }

  void writeScalar(std::string_view text, yaml_scalar_style_t style) {
    std::vector<yaml_char_t> bytes(text.begin(), text.end());
    bytes.push_back(0);  // libyaml takes no null pointer, even for an empty text.
    emit(yaml_scalar_event_initialize, nullptr, nullptr, bytes.data(),
         static_cast<int>(text.size()), /*plain_implicit=*/1, /*quoted_implicit=*/1, style);
  }

  void writeValue(const json::Value& value) {
    if (const json::Object* object = value.if_object()) {
      emit(yaml_mapping_start_event_initialize, nullptr, nullptr, 1, YAML_BLOCK_MAPPING_STYLE);
      for (const auto& entry : *object) {
        writeScalar(entry.key(), styleOfText(entry.key()));
        writeValue(entry.value());
      }
      emit(yaml_mapping_end_event_initialize);
    } else if (const json::Array* items = value.if_array()) {
      const bool isFlat = std::ranges::none_of(*items, std::mem_fn(&json::Value::is_structured));
      emit(yaml_sequence_start_event_initialize, nullptr, nullptr, 1,
           isFlat ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE);
      for (const json::Value& item : *items) writeValue(item);
      emit(yaml_sequence_end_event_initialize);
    } else if (const auto* text = value.if_string()) {
      writeScalar(*text, styleOfText(*text));
    } else {
      writeScalar(json::serialize(value), YAML_PLAIN_SCALAR_STYLE);
    }
  }

  yaml_emitter_t emitter_{};
  bool isSound_;
  std::string text_;
};

}  // namespace

Result<std::string> toYaml(const std::vector<json::Object>& documents) {
  return YamlWriter().write(documents);
}

}  // namespace postern::kube
