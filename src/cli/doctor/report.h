#pragma once

#include <functional>
#include <string>
#include <vector>

#include "async/task.h"
#include "base/json.h"
#include "base/time.h"

// cli/doctor/ finds out why a node cannot be reached, for `postern doctor` and `postern agent
// --check`. Each walks the path one step at a time, and reports the first step that fails, with a
// remedy.

namespace postern::doctor {

// What one step found.
struct Finding {
  enum class Status : uint8_t { Ok, Warning, Failed, Skipped };

  Status status;
  std::string detail;
  std::string remedy;
};

Finding sound(std::string detail);
// The path works, or will, but someone should know.
Finding doubtful(std::string detail, std::string remedy);
Finding broken(std::string detail, std::string remedy);
Finding skipped(std::string reason);

// `ahead` is how far the node's clock is ahead of the server's, and `how` says how that is known.
Finding judgeClock(std::chrono::seconds ahead, std::string_view how);

struct Step {
  std::string name;
  std::function<Task<Finding>()> take;
};

// The findings along one path, in order.
struct Report {
  struct Line {
    std::string step;
    Finding finding;
  };

  // Takes the steps up to the first that is broken, and lists the rest as skipped.
  static Task<Report> walk(std::string subject, std::vector<Step> steps);

  // Null if there is none.
  [[nodiscard]] const Line* failure() const;
  [[nodiscard]] json::Object toJson() const;
  // Safe for a terminal, though nodes and servers choose some of its words.
  [[nodiscard]] std::string toText() const;

  std::string subject;
  std::vector<Line> lines;
  // If the subject is a node that the server knows.
  std::string node;
  json::Value diagnosis;
};

}  // namespace postern::doctor
