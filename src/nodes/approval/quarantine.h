#pragma once

#include "nodes/approval/run.h"

// The two writes to the candidate's Node, each with its record, and the watch between them.
namespace postern::approval {

Task<Result<std::string>> quarantine(Run& run);
Task<Result<std::string>> release(Run& run);

// A Node stays Ready for most of a minute after its machine has gone.
Task<Result<>> checkKubeletAnswers(Run& run);
// Fault::Conflict if the candidate is known to have changed since the run began.
Task<Result<>> checkCandidateUnchanged(Run& run);
Task<Error> untilCandidateIsLost(Run& run);

}  // namespace postern::approval
