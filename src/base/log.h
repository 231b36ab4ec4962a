#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>
#include <utility>

// One line a message on standard error, with control characters escaped. A thread of its own
// writes them; if it falls behind, the oldest lines are dropped and no loop waits.
namespace postern::log {

enum class Level : uint8_t { Debug, Info, Warning, Error };

// Nothing is logged outside a Session's life. Its end writes what is still queued.
class Session {
 public:
  explicit Session(Level threshold);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();
};

void write(Level level, fmt::string_view format, fmt::format_args args);

template <typename... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Debug, format, fmt::make_format_args(args...));
}
template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Info, format, fmt::make_format_args(args...));
}
template <typename... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Warning, format, fmt::make_format_args(args...));
}
template <typename... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Error, format, fmt::make_format_args(args...));
}

}  // namespace postern::log
