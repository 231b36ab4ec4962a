#include "store/bootstrap_token.h"

namespace postern::store {

json::Object BootstrapToken::describe() const {
  json::Object object = labelsAndTaints.toJson();
  object["id"] = name;
  object["description"] = description;
  if (expires) object["expires"] = formatTime(*expires);
  object["singleUse"] = singleUse;
  object["node"] = node;
  object["usedBy"] = usedBy;
  return object;
}

json::Object BootstrapToken::encode() const {
  json::Object object = describe();
  object["format"] = kFormat;
  object["usedWith"] = usedWith;
  if (created) object["created"] = formatTime(*created);
  return object;
}

Result<BootstrapToken> BootstrapToken::decode(const json::Value& value) {
  if (json::number(value, "/format") > kFormat) {
    return fail(Fault::Internal, "a token was written by a newer Postern");
  }
  const auto labelsAndTaints = kube::LabelsAndTaints::fromJson(value);
  const auto expires = parseTime(json::text(value, "/expires"));
  if (json::number(value, "/format") != kFormat || !labelsAndTaints ||
      json::at(value, "/expires").is_null() == expires.has_value()) {
    return fail(Fault::Internal, "a token is damaged");
  }
  return BootstrapToken{.name = json::text(value, "/id"),
                        .description = json::text(value, "/description"),
                        .expires = expires,
                        .created = parseTime(json::text(value, "/created")),
                        .singleUse = json::flag(value, "/singleUse"),
                        .node = json::text(value, "/node"),
                        .labelsAndTaints = *labelsAndTaints,
                        .usedBy = json::text(value, "/usedBy"),
                        .usedWith = json::text(value, "/usedWith")};
}

}  // namespace postern::store
