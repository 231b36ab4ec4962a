#pragma once

#include <string>

#include "kube/kinds.h"

namespace postern::tenant {

// A kind that the operator has named, with --sync-kind or --import-kind.
struct ExtraKind {
  // "widgets.example.test/v1/Widget", as tenant.json has it.
  static Result<ExtraKind> parse(const std::string& text);

  // It refers to this object.
  [[nodiscard]] kube::Kind kind() const { return {prefix, plural, name}; }
  // That of its CustomResourceDefinition, if it has one.
  [[nodiscard]] std::string definition() const { return plural + "." + group; }

  std::string plural;
  std::string group;
  std::string version;
  std::string name;
  std::string prefix;
};

}  // namespace postern::tenant
