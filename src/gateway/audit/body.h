#pragma once

#include "base/json.h"
#include "net/stream.h"

namespace postern::gateway::audit {

// A copy of a body, taken as it passes, or the reason that there is none.
struct Body {
  static constexpr size_t kLargest = size_t{256} * 1024;

  // Puts a listener in the source's place. Null if there is no source.
  static std::shared_ptr<const Body> capture(std::unique_ptr<Source>& source);
  static std::shared_ptr<const Body> omitted(std::string why);

  // The error says why it is left out.
  [[nodiscard]] Result<json::Value> toJson(bool omitsManagedFields) const;

  std::string text;
  std::string omission;
};

}  // namespace postern::gateway::audit
