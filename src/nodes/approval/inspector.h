#pragma once

#include "nodes/approval/run.h"

// This end of `postern node inspect`.
namespace postern::approval {

struct HostCheck {
  std::string name;
  std::string plan;
  json::Object request;
};

HostCheck identityOf(const Member& member);

// The first check is the machine's identity. Every check gets an entry in the report.
Task<> inspect(Run& run, std::string node, std::vector<HostCheck> checks, Report& report);
// The outcome of one check, unless the machine's identity failed first.
Task<Check> inspectOne(Run& run, const Member& member, HostCheck check);

}  // namespace postern::approval
