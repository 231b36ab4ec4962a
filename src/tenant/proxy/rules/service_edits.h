#pragma once

#include <optional>
#include <string_view>

#include "base/json.h"

// How the host's addresses get into a write of a Service. `tried` is what a dry run of it gave.
namespace postern::tenant::proxy {

// Whether it takes a cluster IP.
bool needsAddresses(const json::Value& tried);

// The Service in a YAML text, or null if there is none or the text is very long. An API server may
// read that text differently, so compare dry runs of both.
json::Value serviceInYaml(std::string_view text);
// Whether two dry runs gave the same, but for what each makes up.
bool isSameTrial(json::Value one, json::Value other);

// The Service without what the dry run only pretended to allocate. What the user set is read from
// `applied`, the body of an apply, or else from the managed fields. Refuses a chosen cluster IP.
Result<json::Value> wishedService(json::Value tried, const json::Value& applied);

// Gives a Service, or the part of one that is applied, the addresses and node ports of `reserved`.
void addAllocations(json::Value& service, const json::Value& reserved);

// The JSON merge patch that makes the one into the other.
json::Value mergePatch(const json::Value& from, const json::Value& to);

}  // namespace postern::tenant::proxy
