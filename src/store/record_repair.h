#pragma once

#include "store/bootstrap_token.h"
#include "store/node_record.h"

// Rules for records that an old copy or a wrong clock could spoil. They do no I/O.
namespace postern::store {

// Whether a revocation that was made elsewhere is about the machine that has this record. If it is
// not, the name has been given to another machine since.
bool isRevokedBy(const NodeRecord& record, const NodeRecord& revoked);

// Whether a clock that ran fast has left a date in it that has not come yet. Until then the
// cluster's new certificates and tokens for the node would be refused, and an unfinished claim
// would not expire.
bool isDatedAhead(const NodeRecord& record, WallTime now);
// Moves those dates back to the present, which is no earlier than the true ones.
void dateBack(NodeRecord& record, WallTime now);

// Likewise for a token, which would outlive its TTL. That then counts from the present.
bool isDatedAhead(const BootstrapToken& token, WallTime now);
void dateBack(BootstrapToken& token, WallTime now);

}  // namespace postern::store
