#pragma once

#include <functional>
#include <string_view>

#include "base/time.h"
#include "cli/setup/plan.h"

namespace postern::setup {

// What the waits of a plan need to know.
struct Waiting {
  Duration limit{};  // For all of them together.
  Cluster cluster;
  Request request;
};

// Makes the changes in order, and stops at the first that fails. `say` gets a line as each begins,
// and as a wait comes further. Blocks.
Result<> carryOut(const Plan& plan, const Waiting& waiting,
                  const std::function<void(std::string_view)>& say);

}  // namespace postern::setup
