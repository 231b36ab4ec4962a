#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace postern::kube {

// Aliases can make a short document endless, so these also hold with its aliases expanded.
constexpr size_t kMostYamlValues = 100'000;
constexpr int kDeepestYaml = 64;

// A list or a map is its own event, those of its contents, and an End.
struct YamlEvent {
  enum class Kind : uint8_t { Scalar, Null, Alias, List, Map, End };

  Kind kind = Kind::End;
  int line = 0;
  std::string text;
  bool isPlain = false;  // A scalar with neither quotes nor a tag.
  size_t anchored = 0;   // For an alias, the index of the event that it stands for.
};

// The events of all the documents in a file's bytes, as libyaml reports them. Kubernetes' parser is
// a port of libyaml, so the two take and refuse the same syntax, encodings and line ends.
Result<std::vector<YamlEvent>> yamlEventsIn(std::string_view bytes);

}  // namespace postern::kube
