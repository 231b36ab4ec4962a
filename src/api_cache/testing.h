#pragma once

// For tests and fuzzers alone.

#include <string>
#include <string_view>
#include <vector>

#include "api_cache/objects.h"

namespace postern::api_cache {

inline Type typeOf(std::string kind, std::string apiVersion = "v1") {
  return {Encoding::Protobuf, std::move(apiVersion), std::move(kind)};
}

// In the namespace `default`. `rest` is its fields after the metadata.
inline std::string objectCalled(std::string_view name, uint64_t version,
                                std::string_view rest = {}) {
  using protobuf::field;
  return field(1, field(1, name) + field(3, "default") + field(6, std::to_string(version))) +
         std::string(rest);
}

inline std::string listOf(const Type& type, uint64_t version,
                          const std::vector<std::string>& items) {
  return List::encode(type, version, {items.begin(), items.end()});
}

}  // namespace postern::api_cache
