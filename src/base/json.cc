#include "base/json.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <cmath>
#include <limits>

namespace postern::json {
namespace {

// Boost reads 1e999 as Infinity and 0e999 as NaN, and would write those words, which are not JSON.
// Refusing them would let a client keep its request's body out of the audit log.
void makeFinite(Value& value) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  if (double* number = value.if_double()) {
    *number = std::isnan(*number) ? 0 : std::clamp(*number, -kLargest, kLargest);
  } else if (Array* array = value.if_array()) {
    for (Value& item : *array) makeFinite(item);
  } else if (Object* object = value.if_object()) {
    for (auto& member : *object) makeFinite(member.value());
  }
}

}  // namespace

Result<Value> parse(std::string_view text) {
  boost::json::parse_options options;
  options.max_depth = 128;  // An object's managedFields nest deeper than the default allows.
  boost::json::error_code problem;
  Value value = boost::json::parse(text, problem, {}, options);
  if (problem) return fail(Fault::Invalid, "malformed JSON: {}", problem.message());
  makeFinite(value);
  return value;
}

std::string serialize(const Value& value) { return boost::json::serialize(value); }

const Value& at(const Value& value, std::string_view pointer) {
  static const Value kAbsent;
  boost::json::error_code problem;
  const Value* found = value.find_pointer(pointer, problem);
  return found != nullptr ? *found : kAbsent;
}

std::string text(const Value& value, std::string_view pointer) {
  const auto* found = at(value, pointer).if_string();
  return found != nullptr ? std::string(*found) : "";
}

int64_t number(const Value& value, std::string_view pointer) {
  const Value& found = at(value, pointer);
  if (found.is_uint64() && std::in_range<int64_t>(found.get_uint64())) {
    return static_cast<int64_t>(found.get_uint64());
  }
  return found.is_int64() ? found.get_int64() : 0;
}

bool flag(const Value& value, std::string_view pointer) {
  const auto* found = at(value, pointer).if_bool();
  return found != nullptr && *found;
}

const Array& items(const Value& value, std::string_view pointer) {
  static const Array kNone;
  const auto* found = at(value, pointer).if_array();
  return found != nullptr ? *found : kNone;
}

std::vector<std::string> texts(const Value& value, std::string_view pointer) {
  std::vector<std::string> result;
  for (const Value& item : items(value, pointer)) result.push_back(text(item, ""));
  return result;
}

Array arrayOf(const std::vector<std::string>& texts) { return Array(texts.begin(), texts.end()); }

}  // namespace postern::json
