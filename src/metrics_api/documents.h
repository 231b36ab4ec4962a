#pragma once

#include <cstdint>
#include <string>

#include "base/json.h"
#include "kube/kinds.h"
#include "metrics_api/usage.h"
#include "net/http/message.h"

// The JSON of the answers, as metrics-server writes it.
namespace postern::metrics_api {

// In Kubernetes' canonical form: "250m", "64Mi".
std::string cpuQuantity(uint64_t nanocores);
std::string memoryQuantity(uint64_t bytes);

// How the caller wants its answer: as objects, or as a Table of them.
class Layout {
 public:
  static Result<Layout> askedBy(const http::Request& request, kube::Kind kind);

  // For these, there must be figures.
  [[nodiscard]] json::Object single(const Subject& subject, const Figures& figures) const;
  [[nodiscard]] json::Object item(const Subject& subject, const Figures& figures) const;
  // A list with no items. Their array is its last member.
  [[nodiscard]] json::Object emptyList() const;

 private:
  enum class Form : uint8_t { Objects, Rows, RowsWithMetadata, RowsWithObjects };

  Layout(kube::Kind kind, Form form) : kind_(kind), form_(form) {}
  [[nodiscard]] json::Object typed(const Subject& subject, const Figures& figures) const;

  kube::Kind kind_;
  Form form_;
};

}  // namespace postern::metrics_api
