#include "base/time.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <cstring>
#include <ctime>
#include <random>

#include "base/text.h"

namespace postern {
namespace {

std::atomic<const TimeSource*> suppliedTime = nullptr;

}  // namespace

TimeSource::TimeSource() {
  [[maybe_unused]] const TimeSource* other = suppliedTime.exchange(this);
  assert(other == nullptr);
}

TimeSource::~TimeSource() { suppliedTime = nullptr; }

bool TimeSource::isInUse() { return suppliedTime.load() != nullptr; }

Clock::time_point Clock::now() {
  const TimeSource* source = suppliedTime;
  return source != nullptr ? source->steady.load() : std::chrono::steady_clock::now();
}

SystemTime systemNow() {
  const TimeSource* source = suppliedTime;
  return source != nullptr ? source->system.load() : std::chrono::system_clock::now();
}

WallTime wallNow() { return std::chrono::floor<std::chrono::seconds>(systemNow()); }

std::string formatTime(WallTime time) {
  const std::time_t seconds = time.time_since_epoch().count();
  std::tm fields{};
  gmtime_r(&seconds, &fields);
  std::array<char, 40> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &fields)};
}

std::optional<WallTime> parseTime(const std::string& text) {
  // strptime would skip white space, and stop at a NUL.
  if (text.find_first_not_of("0123456789-+:.TZ") != std::string::npos) return std::nullopt;
  std::tm fields{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &fields);
  if (rest != nullptr && *rest == '.') rest += 1 + std::strspn(rest + 1, "0123456789");
  if (rest != nullptr) rest = ::strptime(rest, "%z", &fields);
  if (rest == nullptr || *rest != '\0') return std::nullopt;
  const long offset = fields.tm_gmtoff;
  const WallTime time(std::chrono::seconds(::timegm(&fields) - offset));
  constexpr WallTime kFirstTime = std::chrono::sys_days(std::chrono::year(0) / 1 / 1);
  constexpr WallTime kEndOfTime = std::chrono::sys_days(std::chrono::year(10'000) / 1 / 1);
  // An offset can lead out of the years that can be written, and so read again.
  const bool hasFourDigits = time >= kFirstTime && time < kEndOfTime;
  return hasFourDigits ? std::optional(time) : std::nullopt;
}

std::string formatMicroTime(std::chrono::system_clock::time_point time) {
  const WallTime second = std::chrono::floor<std::chrono::seconds>(time);
  std::string text = formatTime(second);
  return text.insert(text.size() - 1, fmt::format(".{:06}", (time - second) / 1us));
}

std::string formatDuration(Duration duration) {
  if (duration < 2s && duration % 1s >= 1ms) return fmt::format("{}ms", duration / 1ms);
  if (duration < 2min) return fmt::format("{}s", duration / 1s);
  if (duration < 2h) return fmt::format("{}m", duration / 1min);
  if (duration < 48h) return fmt::format("{}h", duration / 1h);
  return fmt::format("{}d", duration / 24h);
}

Result<Duration> parseDuration(std::string_view text) {
  static constexpr std::array<std::pair<std::string_view, Duration>, 8> kUnits{{{"ns", 1ns},
                                                                                {"us", 1us},
                                                                                {"µs", 1us},
                                                                                {"μs", 1us},
                                                                                {"ms", 1ms},
                                                                                {"s", 1s},
                                                                                {"m", 1min},
                                                                                {"h", 1h}}};
  constexpr Duration kLongest = 100 * 8760h;
  if (text == "0") return Duration();
  Duration total{};
  std::string_view rest = text;
  do {
    const size_t digits = std::min(rest.find_first_not_of("0123456789."), rest.size());
    const auto count = parseNumber<double>(rest.substr(0, digits));
    rest.remove_prefix(digits);
    const auto* unit =
        std::ranges::find_if(kUnits, [&](const auto& u) { return rest.starts_with(u.first); });
    if (!count || unit == kUnits.end() || *count * unit->second > kLongest - total) {
      return fail(Fault::Invalid, "\"{}\" is not a duration such as 90s, 1h30m or 8760h",
                  printable(text, 80));
    }
    total += std::chrono::round<Duration>(*count * unit->second);
    rest.remove_prefix(unit->first.size());
  } while (!rest.empty());
  return total;
}

Duration Backoff::next() {
  thread_local std::minstd_rand random(std::random_device{}());
  std::uniform_int_distribution<Duration::rep> draw(ceiling_.count() / 2, ceiling_.count());
  ceiling_ = std::min(2 * ceiling_, longest_);
  return Duration(draw(random));
}

}  // namespace postern
