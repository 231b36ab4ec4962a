// A command's `--name value` pairs.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "socket.h"

namespace postern::load {

// Each getter consumes its flag, and throws if it is malformed, or missing with no fallback.
class Flags {
 public:
  explicit Flags(std::span<char*> words);

  std::string text(const std::string& name, std::optional<std::string> fallback = {});
  double number(const std::string& name, double fallback);
  Clock::duration seconds(const std::string& name, double fallback);

  // Throws if a flag is left that no getter asked for.
  void finish() const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace postern::load
