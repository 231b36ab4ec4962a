#pragma once

#include "async/concurrency.h"
#include "nodes/approval/objects.h"

namespace postern::approval {

// A run's temporary objects. They are found again by their label, not remembered, so that one
// sweep serves for this run's and for a killed one's.
class TemporaryObjects {
 public:
  TemporaryObjects(kube::Api& api, std::string run) : api_(api), run_(std::move(run)) {}

  // Cancelling this does not cancel the request, whose object might then come after the sweep.
  Task<Result<json::Value>> create(Kind kind, json::Value object);
  // Deletes this run's objects, and those of every run that holds no Lease, and says how many.
  Task<Result<size_t>> sweep();

 private:
  Task<Result<std::vector<ObjectName>>> findLeftOver(Kind kind);
  Task<Result<size_t>> deleteLeftOver(Kind kind, bool byForce);

  kube::Api& api_;
  std::string run_;
  TaskSet creating_;
};

}  // namespace postern::approval
