#include "base/log.h"

#include <pthread.h>
#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <memory>

#include "base/text.h"

namespace postern::log {
namespace {

constexpr size_t kQueuedLines = 512;
constexpr size_t kLongestLine = 2048;

// Set before other threads start, and cleared after they end.
std::shared_ptr<spdlog::details::thread_pool> writer;
std::shared_ptr<spdlog::async_logger> logger;

spdlog::level::level_enum toSpdlog(Level level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                               spdlog::level::err};
  return kLevels[std::to_underlying(level)];
}

}  // namespace

Session::Session(Level threshold) {
  writer = std::make_shared<spdlog::details::thread_pool>(
      kQueuedLines, 1, [] { ::pthread_setname_np(::pthread_self(), "log"); });
  logger = std::make_shared<spdlog::async_logger>(
      "postern", std::make_shared<spdlog::sinks::stderr_sink_mt>(), writer,
      spdlog::async_overflow_policy::overrun_oldest);
  logger->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
  logger->set_level(toSpdlog(threshold));
}

Session::~Session() {
  logger.reset();
  writer.reset();
}

void write(Level level, fmt::string_view format, fmt::format_args args) {
  if (!logger || !logger->should_log(toSpdlog(level))) return;
  const std::string line = printable(fmt::vformat(format, args), kLongestLine);
  logger->log(toSpdlog(level), spdlog::string_view_t(line));
}

}  // namespace postern::log
