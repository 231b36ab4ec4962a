#pragma once

#include <string>
#include <string_view>

#include "tenant/sync/context.h"
#include "tenant/sync/watches.h"

// The host's objects that the tenant is shown and cannot change: the classes that it may use, the
// operator's --import-kind, and the definitions of the kinds that the operator has named.
namespace postern::tenant::sync {

constexpr std::string_view kImportedLabel = "postern/imported";
constexpr std::string_view kIngressClassAnnotation = "kubernetes.io/ingress.class";

// A kind that the operator has named may be missing on either side, and so goes in `ofExtras`.
void watchImports(Context& context, Watches& ofHost, Watches& ofTenant, Watches& ofExtras);
Task<Result<>> reconcileImport(Context& context, ObjectKey objectKey);

// The host's class for an object that names this one, or none. Empty leaves the choice to the host.
Result<std::string> chooseClass(const Context& context, ObjectType objectType,
                                const std::string& named);

std::string ingressClassOf(const json::Value& ingress);
bool isForOwnController(const Context& context, const json::Value& ingress);

}  // namespace postern::tenant::sync
