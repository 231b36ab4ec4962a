#include "base/metrics.h"

#include "base/testing.h"

namespace postern::metrics {
namespace {

TEST(Report, AddsUpTheLoopsAndEscapesLabels) {
  Report one;
  one.counter({"things_total", "Things."}, {{"kind", "a\"b\\\n"}}, 2);
  Report all = one;
  all.add(one);
  EXPECT_EQ(all.text(),
            "# HELP things_total Things.\n# TYPE things_total counter\n"
            R"(things_total{kind="a\"b\\\n"} 4)"
            "\n");
}

TEST(Report, BucketsAreCumulativeAndIncludeTheirBound) {
  Histogram samples;
  for (const Duration sample : {Duration(1ms), Duration(2ms), Duration(1h)})
    samples.observe(sample);
  Report report;
  report.histogram({"wait_seconds", "Waits."}, {}, samples);
  for (const char* line : {"{le=\"0.0001\"} 0\n", "{le=\"0.001\"} 1\n", "{le=\"60\"} 2\n",
                           "{le=\"+Inf\"} 3\n", "_sum 3600.003\n", "_count 3\n"}) {
    EXPECT_THAT(report.text(), testing::HasSubstr(line));
  }
}

}  // namespace
}  // namespace postern::metrics
