#pragma once

#include "cli/doctor/node_check.h"

// The steps that the server's facts settle, with no further I/O.
namespace postern::doctor {

Finding judgeRecord(const Patient& node);
Finding judgeApproval(const Patient& node);
Finding judgeCertificate(const Patient& node);
Finding judgeTunnel(const Patient& node);

}  // namespace postern::doctor
