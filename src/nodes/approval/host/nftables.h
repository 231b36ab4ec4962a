#pragma once

#include <string>

#include "base/error.h"

// Postern's table in the kernel, through nft. All of it takes root.
namespace postern::host::nftables {

// All of the script applies, or none of it.
Result<> apply(std::string_view script);

// nft's listing of the table. Empty if there is none.
Result<std::string> listing();

// What listing() would give after apply(script). It is tried in a network namespace of its own, as
// each version of nft has its own way of spelling the same rules.
Result<std::string> listingAfter(std::string_view script);

}  // namespace postern::host::nftables
