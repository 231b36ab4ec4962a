#include "metrics_api/resources.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "base/text.h"
#include "kube/status.h"
#include "metrics_api/documents.h"

namespace postern::metrics_api {
namespace {

// The loop has other work, and a cluster may have 150,000 pods.
constexpr size_t kSubjectsInTurn = 256;
constexpr Duration kTimeToSend = 60s;

// A list, written as it is read, so that its size costs no memory.
class ListBody final : public Source {
 public:
  ListBody(Layout layout, std::vector<SharedSubject> subjects, const Scraper& scraper,
           FairQueue::Seat seat)
      : layout_(layout), subjects_(std::move(subjects)), scraper_(scraper), seat_(std::move(seat)) {
    const std::string empty = json::serialize(layout_.emptyList());
    text_.append(std::string_view(empty).substr(0, empty.size() - kEnd.size()));
  }

  Task<Result<Bytes>> read() override {
    while (!hasEnded_) {
      if (next_ > 0) co_await Loop::current().nextTurn();
      writeSome();
      if (!text_.empty()) break;
    }
    co_return std::exchange(text_, {});
  }
  [[nodiscard]] bool exhausted() const override { return hasEnded_; }

 private:
  static constexpr std::string_view kEnd = "]}";

  void writeSome() {
    const size_t end = std::min(next_ + kSubjectsInTurn, subjects_.size());
    for (; next_ < end && text_.size() < Bytes::kBatch; ++next_) {
      const Figures figures = scraper_.figuresOf(*subjects_[next_]);
      if (figures.empty()) continue;
      if (std::exchange(hasItems_, true)) text_.append(",");
      text_.append(json::serialize(layout_.item(*subjects_[next_], figures)));
    }
    hasEnded_ = next_ == subjects_.size();
    if (hasEnded_) text_.append(kEnd);
  }

  Layout layout_;
  std::vector<SharedSubject> subjects_;
  const Scraper& scraper_;
  FairQueue::Seat seat_;
  Bytes text_;
  size_t next_ = 0;
  bool hasItems_ = false;
  bool hasEnded_ = false;
};

Result<json::Value> discover(const kube::RequestInfo& info) {
  // An API server logs an error for as long as it finds none.
  if (info.verb == "get" && info.path == "/openapi/v2") {
    return json::Object{{"swagger", "2.0"},
                        {"info", json::Object{{"title", "Postern"}, {"version", POSTERN_VERSION}}},
                        {"paths", json::Object()}};
  }
  // An API server then asks for the version's own path.
  return kube::describeMetricsGroup(info);
}

}  // namespace

Task<Result<http::Response>> Resources::serve(const auth::User& user,
                                              const http::Request& request) {
  CO_TRY_ASSIGN(const auto info, kube::RequestInfo::parse(request.method, request.target));
  CO_TRY_ASSIGN(const auth::Verdict verdict, co_await authorizer_(user, info));
  if (!verdict.allows()) co_return auth::forbidden(user, info, verdict.reason);
  if (info.isResource) co_return co_await read(user, request, info);
  CO_TRY_ASSIGN(const json::Value document, discover(info));
  co_return kube::jsonResponse(document);
}

Task<Result<http::Response>> Resources::read(const auth::User& user, const http::Request& request,
                                             const kube::RequestInfo& info) {
  if (info.labelSelector.size() + info.fieldSelector.size() > kLongestSelectors)
    co_return fail(Fault::Invalid, "the selectors are longer than {} bytes", kLongestSelectors);
  CO_TRY_ASSIGN(const auto query, kube::MetricsQuery::parse(info));
  CO_TRY_ASSIGN(const Layout layout, Layout::askedBy(request, query.kind));
  if (!isListed_)
    co_return fail(Fault::Unavailable, "the cluster's Nodes and Pods are still being listed");
  auto seat = co_await seats_.take(user.name);
  if (!seat) co_return seat.error().within("too many requests for metrics");

  CO_TRY_ASSIGN(std::vector<SharedSubject> subjects, co_await select(info, query));
  co_await race(untilMeasured(subjects), sleepFor(kLongestWait));
  if (info.verb == "list") {
    co_return http::Response{
        .headers = {{"content-type", "application/json"}},
        .body = std::make_unique<ListBody>(layout, std::move(subjects), scraper_, *std::move(seat)),
        .deadline = Clock::now() + kTimeToSend};
  }
  if (subjects.empty()) co_return fail(query.notFound({info.inNamespace, info.name}));
  const Figures figures = scraper_.figuresOf(*subjects.front());
  if (figures.empty()) co_return fail(whyUnmeasured(query, *subjects.front()));
  co_return kube::jsonResponse(layout.single(*subjects.front(), figures));
}

// Never more than the namespace and the name that were authorized.
Task<Result<std::vector<SharedSubject>>> Resources::select(const kube::RequestInfo& info,
                                                           const kube::MetricsQuery& query) const {
  const auto terms = kube::parseLabelSelector(info.labelSelector);
  if (!terms) co_return fail(Fault::Invalid, "the label selector is malformed");
  const auto& all = query.kind == kube::kPodMetrics ? inventory_.pods : inventory_.nodes;
  const std::string prefix = info.inNamespace.empty() ? "" : info.inNamespace + "/";
  std::vector<SharedSubject> selected;
  if (info.verb == "get") {
    if (const auto found = all.find(prefix + info.name); found != all.end())
      selected.push_back(found->second);
    co_return selected;
  }
  size_t seen = 0;
  for (auto next = all.lower_bound(prefix); next != all.end() && next->first.starts_with(prefix);) {
    const Subject& subject = *next->second;
    const auto matches = [&](const kube::LabelTerm& term) { return term.matches(subject.labels); };
    if (query.selects(subject.name) && std::ranges::all_of(*terms, matches))
      selected.push_back(next->second);
    if (++seen % kSubjectsInTurn != 0) {
      ++next;
      continue;
    }
    const std::string last = next->first;
    co_await Loop::current().nextTurn();
    next = all.upper_bound(last);
  }
  co_return selected;
}

Task<> Resources::untilMeasured(const std::vector<SharedSubject>& subjects) {
  size_t seen = 0;
  for (const SharedSubject& subject : subjects) {
    scraper_.want(subject->node);
    if (++seen % kSubjectsInTurn == 0) co_await Loop::current().nextTurn();
  }
  for (const SharedSubject& subject : subjects) {
    co_await scraper_.untilMeasured(subject);
    if (++seen % kSubjectsInTurn == 0) co_await Loop::current().nextTurn();
  }
}

Error Resources::whyUnmeasured(const kube::MetricsQuery& query, const Subject& subject) const {
  Error error = query.notFound(subject.name);
  const std::string failure = scraper_.failureOf(subject.node);
  if (failure.empty()) {
    error.message += ": its kubelet has not measured it twice yet";
  } else {
    // A node's name and state are not for whoever may read one namespace.
    error.message += ": " + (subject.isPod() ? "its node does not answer" : failure);
  }
  return error;
}

}  // namespace postern::metrics_api
