#include "flags.h"

#include <charconv>
#include <chrono>
#include <stdexcept>
#include <utility>

namespace postern::load {

Flags::Flags(std::span<char*> words) {
  for (; !words.empty(); words = words.subspan(2)) {
    if (words.size() == 1) throw std::invalid_argument(std::string(words[0]) + " needs a value");
    values_[words[0]] = words[1];
  }
}

std::string Flags::text(const std::string& name, std::optional<std::string> fallback) {
  if (auto entry = values_.extract(name)) return std::move(entry.mapped());
  if (!fallback) throw std::invalid_argument(name + " is required");
  return *std::move(fallback);
}

double Flags::number(const std::string& name, double fallback) {
  constexpr double kLimit = 3600;  // No load here needs more seconds or streams.
  if (!values_.contains(name)) return fallback;
  const std::string digits = text(name);
  const char* end = digits.data() + digits.size();
  double value = 0;
  const bool parsed = std::from_chars(digits.data(), end, value) == std::from_chars_result{end, {}};
  if (parsed && value >= 0 && value <= kLimit) return value;
  throw std::invalid_argument(name + " takes a number from 0 to 3600, not " + digits);
}

Clock::duration Flags::seconds(const std::string& name, double fallback) {
  return std::chrono::round<Clock::duration>(std::chrono::duration<double>(number(name, fallback)));
}

void Flags::finish() const {
  if (!values_.empty()) throw std::invalid_argument("unknown flag " + values_.begin()->first);
}

}  // namespace postern::load
