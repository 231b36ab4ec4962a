#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "async/concurrency.h"
#include "base/metrics.h"
#include "base/rate_limit.h"
#include "metrics_api/usage.h"
#include "net/http/message.h"

namespace postern::metrics_api {

// Scrapes the kubelets whose figures somebody has lately asked for, and no others, since a node's
// link may be metered.
class Scraper {
 public:
  static constexpr Duration kInterval = 15s;
  // From the last question about a node or its pods.
  static constexpr Duration kInterest = 5min;
  static constexpr Duration kTimeForScrape = 10s;
  // A rate takes two samples, and a kubelet has a new one only every 10 to 30 s. So the first
  // scrapes come faster, until all has a rate.
  static constexpr Duration kFirstInterval = 4s;
  static constexpr int kMostFirstScrapes = 7;
  // Between any two nodes' scrapes, so that a question about a fleet does not hold up the loop.
  static constexpr Duration kSpacing = 2ms;

  struct Kubelets {
    // Ends with the head of a 200 for /metrics/resource, which may be in gzip.
    std::function<Task<Result<http::Response>>(const std::string& node)> scrape;
    std::function<Result<>(const std::string& node)> checkPresent;
  };

  // The inventory must outlive it.
  Scraper(const Inventory& inventory, Kubelets kubelets)
      : inventory_(inventory), kubelets_(std::move(kubelets)) {}

  void want(const std::string& node);
  // Ends once the subject has figures, or its node's first scrapes are over or have failed.
  Task<> untilMeasured(SharedSubject subject);
  [[nodiscard]] Figures figuresOf(const Subject& subject) const;
  // Why the node's last scrape failed. Empty if it did not.
  [[nodiscard]] std::string failureOf(const std::string& node) const;

  void report(metrics::Report& report) const;

 private:
  struct Target;

  Task<> follow(std::string node, std::shared_ptr<Target> target);
  Task<Result<Reading>> scrapeInTurn(const std::string& node);
  Task<Result<Reading>> scrape(const std::string& node);

  const Inventory& inventory_;
  Kubelets kubelets_;
  std::map<std::string, std::shared_ptr<Target>> targets_;
  Clock::time_point nextScrape_;
  uint64_t successes_ = 0;
  uint64_t failures_ = 0;
  RateLimit logging_{20, 1};
  TaskSet following_;
};

}  // namespace postern::metrics_api
