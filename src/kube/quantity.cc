#include "kube/quantity.h"

#include <charconv>
#include <cmath>

namespace postern::kube {

std::optional<double> parseQuantity(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
  if (problem != std::errc() || !std::isfinite(number) || number < 0) return std::nullopt;
  const std::string_view suffix(end, text.end());
  if (suffix.empty()) return number;
  constexpr std::string_view kDecimal = "num kMGTPE";
  constexpr std::string_view kBinary = "KMGTPE";
  if (const size_t place = kDecimal.find(suffix[0]); suffix.size() == 1 && suffix != " ") {
    if (place == std::string_view::npos) return std::nullopt;
    return number * std::pow(1000, static_cast<double>(place) - 3);
  }
  const size_t place = kBinary.find(suffix[0]);
  if (suffix.substr(1) != "i" || place == std::string_view::npos) return std::nullopt;
  return number * std::pow(1024, static_cast<double>(place) + 1);
}

}  // namespace postern::kube
