#pragma once

#include <functional>

#include "base/json_edit.h"
#include "tenant/sync/object_key.h"

namespace postern::tenant::sync {

// Visits the name of each Service and Secret that an Ingress refers to.
inline void forEachReferenceOfIngress(json::Value& ingress,
                                      const std::function<void(ObjectType, json::Value&)>& visit) {
  json::forEach(ingress, "/spec/rules/*/http/paths/*/backend/service/name",
                std::bind_front(visit, kServiceType));
  json::forEach(ingress, "/spec/tls/*/secretName", std::bind_front(visit, kSecretType));
}

}  // namespace postern::tenant::sync
