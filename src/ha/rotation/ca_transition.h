#pragma once

#include "ha/rotation/secrets.h"

// The two steps of a rotation of CAs, as changes to the shared secrets. docs/reference/servers.md
// has the rules. Does no I/O.
namespace postern::rotation {

// From then on the CAs that are given sign, and the old ones are trusted beside them. What is there
// already changes nothing, so this may be done again.
Result<> beginCaTransition(Secrets& secrets, const Files& given, bool force);
// The same with three new self-signed CAs, unless one is under way.
Result<> beginCaTransitionToNew(Secrets& secrets, std::string_view program);
void finishCaTransition(Secrets& secrets);

}  // namespace postern::rotation
