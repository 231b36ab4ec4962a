#pragma once

#include "cli/doctor/node_check.h"

// The steps that the server's facts settle, with no further I/O.
namespace postern::doctor {

Finding judgeRecord(const NodeFacts& node);
Finding judgeApproval(const NodeFacts& node);
Finding judgeCertificate(const NodeFacts& node);
Finding judgeTunnel(const NodeFacts& node);

}  // namespace postern::doctor
