#include "metrics_api/scraper.h"

#include "async/manual_clock.h"
#include "async/testing.h"
#include "base/testing.h"

namespace postern::metrics_api {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

constexpr uint64_t kCore = 1'000'000'000;

// The node shop uses two cores, and the one container of its pod till a quarter of one.
class Scraping : public LoopTest {
 protected:
  Scraping() {
    inventory_.nodes["shop"] = node_;
    inventory_.pods["default/till"] = pod_;
    inventory_.pods["default/vault"] = elsewhere_;
  }

  static SharedSubject podOn(const std::string& node, const std::string& name) {
    return std::make_shared<Subject>(Subject{
        .name = {"default", name}, .uid = name, .node = node, .containers = {"main", "sidecar"}});
  }

  [[nodiscard]] std::string linesOf(std::string_view pod, std::string_view container,
                                    Duration start) const {
    return fmt::format(
        "container_cpu_usage_seconds_total{{container=\"{1}\",namespace=\"default\",pod=\"{0}\"}} "
        "{2} {4}\ncontainer_memory_working_set_bytes{{container=\"{1}\",namespace=\"default\","
        "pod=\"{0}\"}} 1e+06 {4}\ncontainer_start_time_seconds{{container=\"{1}\","
        "namespace=\"default\",pod=\"{0}\"}} {3}\n",
        pod, container, toSeconds(sampled() - start) / 4, toSeconds(start), stamp());
  }

  Task<Result<http::Response>> answer() {
    ++scrapes_;
    const std::string text = fmt::format(
        "# HELP\nnode_cpu_usage_seconds_total {0} {1}\nnode_memory_working_set_bytes 9 "
        "{1}\n{2}{3}{4}",
        2 * toSeconds(sampled() - booted_), stamp(), linesOf("till", "main", started_),
        linesOf("vault", "main", 0s), more_ ? more_() : "");
    co_return http::Response{.body = sourceOf(text)};
  }

  [[nodiscard]] Duration sampled() const { return stuckAt_.value_or(Clock::now() - epoch_); }
  [[nodiscard]] int64_t stamp() const { return (sampled() + clockError_) / 1ms; }

  void pass(Duration time) {
    scraper_.want("shop");
    await(clock_.advance(time));
  }
  // Zero if it has no figure.
  uint64_t nanocoresOf(const SharedSubject& subject) {
    const Figures figures = scraper_.figuresOf(*subject);
    return figures.empty() ? 0 : figures.begin()->second.nanocores;
  }
  // It never has a wrong figure, and soon has one again.
  void expectGapAndThen(const SharedSubject& subject, uint64_t nanocores) {
    bool hadGap = false;
    for (int second = 0; second < 40; ++second) {
      pass(1s);
      hadGap |= nanocoresOf(subject) == 0;
      EXPECT_THAT(nanocoresOf(subject), testing::AnyOf(0, nanocores));
    }
    EXPECT_TRUE(hadGap);
    EXPECT_EQ(nanocoresOf(subject), nanocores);
  }

  ManualClock clock_;
  Clock::time_point epoch_ = Clock::now() - 1000s;
  Duration booted_{};
  Duration started_ = 1s;
  Duration clockError_{};
  std::optional<Duration> stuckAt_;
  std::function<std::string()> more_;
  Result<> presence_;
  int scrapes_ = 0;

  SharedSubject node_ = std::make_shared<Subject>(Subject{.name = {"", "shop"}, .node = "shop"});
  SharedSubject pod_ = podOn("shop", "till");
  SharedSubject elsewhere_ = podOn("bank", "vault");
  Inventory inventory_;
  Scraper scraper_{inventory_,
                   {[this](const std::string&) { return answer(); },
                    [this](const std::string&) { return presence_; }}};
};

TEST_F(Scraping, CpuIsTheRateBetweenTwoSamples) {
  pass(1s);
  EXPECT_THAT(scraper_.figuresOf(*node_), IsEmpty());
  pass(Scraper::kFirstInterval);
  EXPECT_EQ(nanocoresOf(node_), 2 * kCore);
  const Figure figure = scraper_.figuresOf(*pod_).at("main");
  EXPECT_EQ(figure.nanocores, kCore / 4);
  EXPECT_EQ(figure.memoryBytes, 1'000'000);
  EXPECT_EQ(figure.window, Scraper::kFirstInterval);
}

TEST_F(Scraping, ANodeIsScrapedOnlyWhileSomebodyAsks) {
  await(clock_.advance(1h));
  EXPECT_EQ(scrapes_, 0);
  pass(1h);
  EXPECT_EQ(scrapes_, 1 + Scraper::kInterest / Scraper::kInterval);
}

TEST_F(Scraping, ARestartedContainerGivesNoWrongRateEvenIfItsCounterHasCaughtUp) {
  started_ = sampled() - 1s;
  pass(5s);
  started_ = sampled();
  expectGapAndThen(pod_, kCore / 4);
}

TEST_F(Scraping, ARebootGivesNoWrongRate) {
  pass(5s);
  booted_ = sampled();
  expectGapAndThen(node_, 2 * kCore);
}

TEST_F(Scraping, AClockThatIsSetGivesNoWrongRate) {
  pass(5s);
  for (const Duration error : {Duration(1h), Duration(-10min)}) {
    clockError_ = error;
    expectGapAndThen(node_, 2 * kCore);
  }
}

TEST_F(Scraping, ANodeThatIsAwayHasNoFigureFromThatMomentAndIsNotScraped) {
  pass(5s);
  presence_ = fail(Fault::Unavailable, "it has no tunnel");
  EXPECT_EQ(nanocoresOf(node_) + nanocoresOf(pod_), 0);
  pass(1min);
  EXPECT_EQ(scrapes_, 2);
  EXPECT_EQ(scraper_.failureOf("shop"), "it has no tunnel");
  presence_ = {};
  expectGapAndThen(node_, 2 * kCore);
}

TEST_F(Scraping, ASampleThatTheKubeletKeepsServingExpires) {
  pass(5s);
  stuckAt_ = sampled();
  pass(30s);
  EXPECT_EQ(nanocoresOf(node_), 2 * kCore);
  pass(Meter::kLongestUnchanged);
  EXPECT_EQ(nanocoresOf(node_), 0);
}

TEST_F(Scraping, APodHasNoFigureWhileOneOfItsContainersHasNone) {
  pass(5s);
  more_ = [this] { return linesOf("till", "sidecar", 2s) + linesOf("till", "invented", 2s); };
  expectGapAndThen(pod_, kCore / 4);
  EXPECT_EQ(scraper_.figuresOf(*pod_).size(), 2);
}

TEST_F(Scraping, ANodeCannotSpeakForAnothersPod) {
  pass(5s);
  Subject claimed = *elsewhere_;
  claimed.node = "shop";
  EXPECT_THAT(scraper_.figuresOf(claimed), IsEmpty());
}

TEST_F(Scraping, AnEndlessAnswerIsRefused) {
  more_ = [] { return std::string(kLargestReading, '\n'); };
  pass(5s);
  EXPECT_THAT(scraper_.failureOf("shop"), HasSubstr("larger than"));
}

}  // namespace
}  // namespace postern::metrics_api
