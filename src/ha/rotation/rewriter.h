#pragma once

#include "kube/api.h"

namespace postern::rotation {

// Has the API server store every Secret again, which it does with its first key. It asks for no
// Secret's contents.
class Rewriter {
 public:
  explicit Rewriter(kube::Api& api) : api_(api) {}

  // After a failure, the next call tries only what is left.
  Task<Result<>> run();

  [[nodiscard]] size_t total() const { return total_; }
  [[nodiscard]] size_t done() const { return done_; }

 private:
  Task<Result<>> list();
  Task<> rewriteSome(std::vector<std::string>& failed, Result<>& outcome);
  Task<Result<std::string>> askForMetadata(http::Request request, std::string_view kind);

  kube::Api& api_;
  bool isListed_ = false;
  std::vector<std::string> left_;  // NAMESPACE/secrets/NAME.
  size_t total_ = 0;
  size_t done_ = 0;
};

}  // namespace postern::rotation
