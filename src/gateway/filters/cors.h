#pragma once

#include "gateway/chain.h"

namespace postern::gateway::filters {

// Lets pages from the allowed origins call the API. Cheap to copy.
class Cors {
 public:
  // Regular expressions, as the API server takes them: each must pin both ends of the host.
  static Result<Cors> allowing(const std::vector<std::string>& origins);

  Task<http::Response> operator()(Exchange& exchange, Next next) const;

 private:
  struct Patterns;

  std::shared_ptr<const Patterns> patterns_;
};

}  // namespace postern::gateway::filters
