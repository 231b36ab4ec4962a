#include "kube/cache/protobuf.h"

#include <iterator>
#include <protozero/exception.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/varint.hpp>
#include <utility>

namespace postern::kube::cache::protobuf {
namespace {

struct Field {
  uint32_t number;
  std::optional<std::string_view> value;  // Unless it is a number.
  std::string_view encoded;
};

std::optional<std::vector<Field>> fieldsOf(std::string_view message) {
  std::vector<Field> fields;
  try {
    protozero::pbf_reader reader(message.data(), message.size());
    for (size_t left = reader.length(); reader.next(); left = reader.length()) {
      Field& one = fields.emplace_back(reader.tag());
      if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
        const protozero::data_view view = reader.get_view();
        one.value.emplace(view.data(), view.size());
      } else {
        reader.skip();
      }
      one.encoded = message.substr(message.size() - left, left - reader.length());
    }
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
  return fields;
}

}  // namespace

std::vector<std::string_view> allOf(std::string_view message, uint32_t field) {
  std::vector<std::string_view> values;
  for (const Field& one : fieldsOf(message).value_or(std::vector<Field>())) {
    if (one.number == field && one.value) values.push_back(*one.value);
  }
  return values;
}

std::string_view at(std::string_view message, std::initializer_list<uint32_t> path) {
  for (const uint32_t step : path) {
    const std::vector<std::string_view> values = allOf(message, step);
    message = values.empty() ? std::string_view() : values.front();
  }
  return message;
}

bool isWellFormed(std::string_view message) { return fieldsOf(message).has_value(); }

std::string field(uint32_t number, std::string_view value) {
  std::string text;
  appendVarint(text, (number << 3) | 2);
  appendVarint(text, value.size());
  return text.append(value);
}

std::string numberField(uint32_t number, uint64_t value) {
  std::string text;
  appendVarint(text, number << 3);
  appendVarint(text, value);
  return text;
}

std::string edited(std::string_view message, uint32_t number,
                   const std::function<std::string(std::string_view)>& edit) {
  const auto fields = fieldsOf(message);
  if (!fields) return std::string(message);
  std::string text;
  for (const Field& one : *fields) {
    if (one.number == number && one.value) {
      text += field(number, edit(*one.value));
    } else {
      text += one.encoded;
    }
  }
  return text;
}

std::string with(std::string_view message, uint32_t number, std::string_view encoded) {
  std::string text;
  for (const Field& one : fieldsOf(message).value_or(std::vector<Field>())) {
    if (one.number >= number) text += std::exchange(encoded, {});
    if (one.number != number) text += one.encoded;
  }
  return text.append(encoded);
}

void appendVarint(std::string& text, uint64_t value) {
  protozero::write_varint(std::back_inserter(text), value);
}

std::optional<uint64_t> takeVarint(std::string_view& text) {
  try {
    const char* next = text.data();
    const uint64_t value = protozero::decode_varint(&next, next + text.size());
    text.remove_prefix(static_cast<size_t>(next - text.data()));
    return value;
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
}

}  // namespace postern::kube::cache::protobuf
