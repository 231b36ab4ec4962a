#pragma once

#include "tenant/names.h"
#include "tenant/sync/object_key.h"
#include "tenant/sync/syncer.h"

namespace postern::tenant::sync {

// The object under its copy's metadata. `present` is the copy that the host has, or null; what the
// host has added to its metadata stays, and so does its status.
json::Value draftOfCopy(const tenant::Names& names, const Settings& settings,
                        const json::Value& object, const json::Value& present);

// The keys of those that the draft lacks, and that the tenant may have meant for the host.
std::vector<std::string> annotationsLeftOut(const Settings& settings, const json::Value& object);
// Refuses those, unless they are known to be for a controller in the tenant, or `before` has them.
Result<> vetAnnotations(const Settings& settings, const json::Value& object,
                        const json::Value& before = {});

// An empty value removes it.
void annotate(json::Value& object, std::string_view key, std::string_view value);

// Puts back the syncer's own labels and annotations.
void restoreMarks(const json::Value& from, json::Value& to);

}  // namespace postern::tenant::sync
