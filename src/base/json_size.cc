#include "base/json_size.h"

namespace postern::json {

size_t bytesHeld(const Value& value) {
  size_t bytes = sizeof(Value);
  if (const auto* text = value.if_string()) bytes += text->size();
  if (const Object* object = value.if_object()) bytes += bytesHeld(*object);
  if (const Array* array = value.if_array()) {
    for (const Value& item : *array) bytes += bytesHeld(item);
  }
  return bytes;
}

size_t bytesHeld(const Object& object) {
  size_t bytes = 0;
  for (const auto& member : object) {
    bytes += sizeof(member) + member.key().size() + bytesHeld(member.value());
  }
  return bytes;
}

}  // namespace postern::json
