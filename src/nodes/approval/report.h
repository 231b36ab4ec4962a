#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json.h"

namespace postern::approval {

enum class Status : uint8_t {
  Passed,
  Failed,
  Skipped,
  Unproved,  // Nothing contradicts it, and nothing shows it.
  Planned,   // On a dry run.
};

struct Check {
  [[nodiscard]] std::string_view statusName() const;

  std::string name;
  Status status;
  std::string detail;
};

// What a run has found, in order.
class Report {
 public:
  struct Observer {
    std::function<void(const std::string& name)> began = [](const std::string&) {};
    std::function<void(const Check&)> ended = [](const Check&) {};
  };

  Report() = default;
  explicit Report(Observer observer) : observer_(std::move(observer)) {}

  void begin(const std::string& name) const { observer_.began(name); }
  void add(Check check);
  // Passed with what was seen, or failed with the error.
  void add(std::string name, const Result<std::string>& outcome);

  [[nodiscard]] const std::vector<Check>& checks() const { return checks_; }
  // Null if none has failed.
  [[nodiscard]] const Check* firstFailure() const;
  [[nodiscard]] json::Array toJson() const;

 private:
  Observer observer_;
  std::vector<Check> checks_;
};

}  // namespace postern::approval
