#pragma once

#include <map>

#include "tenant/names.h"
#include "tenant/sync/object_key.h"

// A pod's service-account tokens are the tenant's, and reach it through one Secret on the host.
namespace postern::tenant::sync {

ObjectName tokenSecretOf(const tenant::Names& names, const tenant::Owner& pod);
// Gives a Secret that name, and the marks that `podOfTokenSecret` reads.
void markTokenSecret(json::Value& secret, const tenant::Names& names, const tenant::Owner& pod);
// With no name, if it is another kind of object.
tenant::Owner podOfTokenSecret(const json::Value& secret);

// The spec of a TokenRequest for each key that the pod's Secret needs.
std::map<std::string, json::Value> tokensNeededBy(const json::Value& pod);
// Has each projected token read from that Secret.
void projectTokensFrom(json::Value& spec, const std::string& secret);

}  // namespace postern::tenant::sync
