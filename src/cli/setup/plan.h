#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/setup/facts.h"

// What `postern join` will do, as a value. Does no I/O.
namespace postern::setup {

struct Change {
  enum class Kind : uint8_t {
    MakeFolder,
    Write,
    WriteSecret,  // Only root may read it, and it is never shown.
    Remove,
    RemoveIfEmpty,
    RemoveTree,
    Run,
    TryToRun,          // Its failure is only reported.
    RemovePods,        // `path` is the runtime's socket.
    RemovePodNetwork,  // `path` is the folder of CNI configurations.
    AwaitTunnel,
    AwaitReady,
  };

  // One line.
  [[nodiscard]] std::string summary() const;

  Kind kind;
  std::string path;
  std::string text;
  std::vector<std::string> command;
};

// Something of the user's that is in the way.
struct Conflict {
  std::string detail;
  std::string remedy;
  bool dependsOnText = false;  // It would not be one if join had something else to write.
};

// If it is stopped after any change, a new plan finishes the job.
struct Plan {
  // Each change with the text that it writes, for a dry run.
  [[nodiscard]] std::string toText() const;

  std::vector<Change> changes;
  std::vector<std::string> kept;    // The files that the user has edited, and so stay.
  std::vector<Conflict> conflicts;  // With any, the plan must not be carried out.
};

// On a machine that lacks something, its texts have gaps.
Plan planJoin(const Request& request, const Cluster& cluster, const Machine& machine);
Plan planUndo(const Machine& machine);

// Every file and folder that a plan may write, for the survey to look at.
std::vector<std::string> plannedFiles();
std::vector<std::string> plannedFolders();

}  // namespace postern::setup
