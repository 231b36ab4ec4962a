#pragma once

#include <boost/json/array.hpp>
#include <boost/json/object.hpp>
#include <boost/json/value.hpp>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace postern::json {

using Array = boost::json::array;
using Object = boost::json::object;
using Value = boost::json::value;

Result<Value> parse(std::string_view text);
std::string serialize(const Value& value);

// Readers for other people's JSON, by RFC 6901 pointer. What is absent or of another type reads
// as empty, as it does in Kubernetes.
const Value& at(const Value& value, std::string_view pointer);
std::string text(const Value& value, std::string_view pointer);
int64_t number(const Value& value, std::string_view pointer);
bool flag(const Value& value, std::string_view pointer);
const Array& items(const Value& value, std::string_view pointer);
std::vector<std::string> texts(const Value& value, std::string_view pointer);

Array arrayOf(const std::vector<std::string>& texts);

}  // namespace postern::json
