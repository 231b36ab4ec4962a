#include "base/line_log.h"

#include <future>

#include "base/file.h"
#include "base/testing.h"

namespace postern {
namespace {

TEST(LineLog, RotatesBetweenLinesAndKeepsOnlyItsBackups) {
  const ScratchFolder folder;
  const std::string path = folder / "log";
  {
    const auto log = LineLog::open("test", {path, 8, 2}).value();
    for (int i = 0; i < 7; ++i) log->write(1, [i] { return fmt::format("00{}", i); });
  }
  EXPECT_EQ(readFile(path), "006\n");
  EXPECT_EQ(readFile(path + ".1"), "004\n005\n");
  EXPECT_EQ(readFile(path + ".2"), "002\n003\n");
  EXPECT_FALSE(pathExists(path + ".3"));
}

TEST(LineLog, DropsAndCountsWhatAStuckWriterCannotTake) {
  const ScratchFolder folder;
  const auto log = LineLog::open("test", {folder / "log"}).value();
  std::promise<std::string> stuck;
  log->write(LineLog::kLargestBacklog,
             [line = stuck.get_future()]() mutable { return line.get(); });
  log->write(1, [] { return std::string("lost"); });
  EXPECT_TRUE(log->isLosingLines());
  metrics::Report report;
  log->report(report);
  EXPECT_THAT(report.text(), testing::HasSubstr("postern_log_lines_dropped_total{log=\"test\"} 1"));
  stuck.set_value("kept");
}

}  // namespace
}  // namespace postern
