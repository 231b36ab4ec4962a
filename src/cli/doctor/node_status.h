#pragma once

#include "cli/doctor/node_check.h"

// The steps that the server's facts settle, with no further I/O. Where the diagnosis has a cause
// and a remedy, they add only the facts that show it.
namespace postern::doctor {

// Whether it is more than a name.
bool isKnown(const NodeFacts& node);

Finding judgeRecord(const NodeFacts& node);
Finding judgeApproval(const NodeFacts& node);
Finding judgeCertificate(const NodeFacts& node);
Finding judgeTunnel(const NodeFacts& node);

}  // namespace postern::doctor
