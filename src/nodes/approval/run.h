#pragma once

#include "net/stream.h"
#include "nodes/approval/node_snapshot.h"
#include "nodes/approval/report.h"
#include "nodes/approval/targets.h"
#include "nodes/approval/temporary_objects.h"

namespace postern::approval {

// Starts `postern node inspect` on a node's host.
using OpenInspector = std::function<Task<Result<std::unique_ptr<Stream>>>(std::string node)>;

// What the stages of one approval share.
struct Run {
  // Runs one check or, on a dry run, lists the plan in its place. Says whether to go on.
  Task<bool> step(std::string name, std::string plan, Task<Result<std::string>> work) const {
    if (isDryRun) {
      report.add({std::move(name), Status::Planned, std::move(plan)});
      co_return true;
    }
    report.begin(name);
    const Result<std::string> outcome = co_await work;
    report.add(std::move(name), outcome);
    co_return outcome.has_value();
  }
  void skip(std::string name, std::string why) const {
    report.add({std::move(name), Status::Skipped, std::move(why)});
  }

  kube::Api& api;
  const Profile& profile;
  Report& report;
  std::string id;
  bool isDryRun;
  OpenInspector openInspector;
  TemporaryObjects temporaries{api, id};

  // As they were when the run began.
  Member candidate;
  NodeSnapshot snapshot;
  Services services;
  std::vector<Ip> ownAddresses;
};

}  // namespace postern::approval
