#include "metrics_api/scraper.h"

#include <algorithm>
#include <utility>

#include "base/last_failure.h"
#include "base/log.h"
#include "base/scope_exit.h"
#include "net/gzip.h"

namespace postern::metrics_api {

struct Scraper::Target {
  Clock::time_point wantedUntil;
  NodeUsage usage;
  LastFailure failure;
  // Only once, or a node that comes and goes would hold up every question about the others.
  bool isWorthWaitingFor = true;
  Signal scraped;
};

void Scraper::want(const std::string& node) {
  if (!inventory_.nodes.contains(node)) return;
  std::shared_ptr<Target>& target = targets_[node];
  const bool isNew = !target;
  if (isNew) target = std::make_shared<Target>();
  target->wantedUntil = Clock::now() + kInterest;
  if (isNew) following_.spawn(follow(node, target));
}

Task<> Scraper::untilMeasured(SharedSubject subject) {
  const auto found = targets_.find(subject->node);
  if (found == targets_.end()) co_return;
  const std::shared_ptr<Target> target = found->second;
  while (target->isWorthWaitingFor && figuresOf(*subject).empty()) co_await target->scraped.wait();
}

Figures Scraper::figuresOf(const Subject& subject) const {
  const auto found = targets_.find(subject.node);
  if (found == targets_.end() || !kubelets_.checkPresent(subject.node)) return {};
  return found->second->usage.figuresOf(subject, Clock::now());
}

std::string Scraper::failureOf(const std::string& node) const {
  if (const Result<> present = kubelets_.checkPresent(node); !present)
    return present.error().message;
  const auto found = targets_.find(node);
  return found != targets_.end() ? found->second->failure.cause() : "";
}

Task<> Scraper::follow(std::string node, std::shared_ptr<Target> target) {
  const ScopeExit forget([&] {
    target->isWorthWaitingFor = false;
    target->scraped.notify();
    targets_.erase(node);
  });
  for (int inRow = 0; Clock::now() < target->wantedUntil && inventory_.nodes.contains(node);) {
    // To look for the agent again costs its link nothing.
    const bool isAway = !kubelets_.checkPresent(node);
    Result<Reading> reading = fail(Fault::Unavailable, "the node was away");
    if (!isAway) reading = co_await scrapeInTurn(node);
    if (target->failure.isNew(reading) && !isAway && logging_.allows(Clock::now()))
      log::warning("scraping node {}: {}", node, target->failure.cause());
    // After a failure all starts anew, since the machine may have done so.
    inRow = reading ? std::min(inRow + 1, kMostFirstScrapes) : 0;
    target->usage.add(std::move(reading).value_or(Reading()), Clock::now());
    if (target->usage.isComplete(Clock::now())) inRow = kMostFirstScrapes;
    const bool isStarting = inRow > 0 && inRow < kMostFirstScrapes;
    if (!isStarting) target->isWorthWaitingFor = false;
    target->scraped.notify();
    co_await sleepFor(isStarting || isAway ? kFirstInterval : kInterval);
  }
}

Task<Result<Reading>> Scraper::scrapeInTurn(const std::string& node) {
  const Clock::time_point turn = std::max(nextScrape_, Clock::now());
  nextScrape_ = turn + kSpacing;
  co_await sleepFor(std::max(turn - Clock::now(), Duration()));
  auto reading = co_await withTimeout(kTimeForScrape, "the scrape", scrape(node));
  ++(reading ? successes_ : failures_);
  co_return reading;
}

Task<Result<Reading>> Scraper::scrape(const std::string& node) {
  CO_TRY_ASSIGN(http::Response response, co_await kubelets_.scrape(node));
  if (!response.body) co_return fail(Fault::Invalid, "the kubelet's answer is empty");
  if (response.headers.lists("content-encoding", "gzip"))
    response.body = gunzipped(std::move(response.body));
  co_return co_await Reading::read(*response.body, node, inventory_);
}

void Scraper::report(metrics::Report& report) const {
  report.gauge({"postern_metrics_api_nodes", "Nodes whose figures have lately been asked for."}, {},
               targets_.size());
  constexpr metrics::Metric kScrapes{"postern_metrics_api_scrapes_total",
                                     "Scrapes of kubelets for the metrics API."};
  report.counter(kScrapes, {{"result", "success"}}, successes_);
  report.counter(kScrapes, {{"result", "failure"}}, failures_);
}

}  // namespace postern::metrics_api
