#include "base/line_log.h"

#include <future>

#include "base/file.h"
#include "base/testing.h"

namespace postern {
namespace {

TEST(LineLog, RotatesBetweenLinesAndKeepsOnlyItsBackups) {
  const TemporaryFolder folder;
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
  const TemporaryFolder folder;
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

TEST(LineLog, OneOwnersFloodDropsOnlyItsOwnLines) {
  const TemporaryFolder folder;
  auto log = LineLog::open("test", {folder / "log"}).value();
  std::promise<std::string> stuck;
  log->write(0, [line = stuck.get_future()]() mutable { return line.get(); });
  const auto flood = [&](const std::string& owner) {
    int taken = 0;
    while (taken < 100 &&
           log->write(LineLog::kLargestBacklog / 16, [owner] { return owner; }, owner))
      ++taken;
    return taken;
  };
  EXPECT_EQ(flood("a"), 8);
  EXPECT_TRUE(log->isLosingLines("a"));
  EXPECT_FALSE(log->isLosingLines("b"));
  EXPECT_EQ(flood("b"), 4);
  EXPECT_TRUE(log->write(1, [] { return std::string("c"); }, "c"));
  EXPECT_FALSE(log->isLosingLines("c"));
  stuck.set_value("first");
  log.reset();
  EXPECT_THAT(readFile(folder / "log").value(), testing::EndsWith("a\nb\nb\nb\nb\nc\n"));
}

}  // namespace
}  // namespace postern
