#pragma once

#include <vector>

#include "async/fair_queue.h"
#include "auth/authorizer.h"
#include "kube/metrics_group.h"
#include "metrics_api/scraper.h"

namespace postern::metrics_api {

// Answers the requests that an API server passes on: discovery, nodes and pods.
class Resources {
 public:
  // For first figures. The answer then has those that there are.
  static constexpr Duration kLongestWait = 25s;
  // Each holds a pointer to all that it is about.
  static constexpr size_t kSeats = 128;
  // It is tried on every pod.
  static constexpr size_t kLongestSelectors = 16'384;

  // All must outlive it, and it must outlive its responses.
  Resources(const auth::Authorizer& authorizer, const Inventory& inventory, Scraper& scraper)
      : authorizer_(authorizer), inventory_(inventory), scraper_(scraper) {}

  Task<Result<http::Response>> serve(const auth::User& user, const http::Request& request);
  // Until then there is only discovery, since an empty list would be a wrong one.
  void markListed() { isListed_ = true; }

 private:
  Task<Result<http::Response>> read(const auth::User& user, const http::Request& request,
                                    const kube::RequestInfo& info);
  Task<Result<std::vector<SharedSubject>>> select(const kube::RequestInfo& info,
                                                  const kube::MetricsQuery& query) const;
  Task<> untilMeasured(const std::vector<SharedSubject>& subjects);
  [[nodiscard]] Error whyUnmeasured(const kube::MetricsQuery& query, const Subject& subject) const;

  const auth::Authorizer& authorizer_;
  const Inventory& inventory_;
  Scraper& scraper_;
  bool isListed_ = false;
  FairQueue seats_{kSeats, 10s};
};

}  // namespace postern::metrics_api
