#include "net/http/date.h"

#include <ctime>
#include <string>

namespace postern::http {

std::optional<WallTime> dateIn(const Headers& headers) {
  const std::string text(headers.get("date"));
  std::tm parts{};
  if (::strptime(text.c_str(), "%a, %d %b %Y %H:%M:%S GMT", &parts) == nullptr) return std::nullopt;
  return WallTime(std::chrono::seconds(::timegm(&parts)));
}

}  // namespace postern::http
