#include "net/http/date.h"

#include <array>
#include <ctime>
#include <string>

namespace postern::http {
namespace {

constexpr const char* kDateFormat = "%a, %d %b %Y %H:%M:%S GMT";

}  // namespace

std::optional<WallTime> dateIn(const Headers& headers) {
  const std::string text(headers.get("date"));
  std::tm parts{};
  if (::strptime(text.c_str(), kDateFormat, &parts) == nullptr) return std::nullopt;
  return WallTime(std::chrono::seconds(::timegm(&parts)));
}

std::string formatDate(WallTime time) {
  const std::time_t seconds = time.time_since_epoch().count();
  std::tm parts{};
  std::array<char, 64> text{};
  std::strftime(text.data(), text.size(), kDateFormat, ::gmtime_r(&seconds, &parts));
  return text.data();
}

}  // namespace postern::http
