#include "gateway/shared_watches/shared_watches.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "gateway/shared_watches/bodies.h"
#include "net/http/date.h"

namespace postern::gateway::shared_watches {

SharedWatches::SharedWatches(Feeds& feeds, const Settings& settings,
                             const auth::Authorizer& authorizer, const Forwarder& forwarder)
    : feeds_(feeds),
      resources_(settings.sharedResources),
      authorizer_(authorizer),
      forwarder_(forwarder),
      monitor_(authorizer, std::max<Duration>(settings.reviewLifetime, 1s)) {}

// The API server has the last word on anonymous callers, and on impersonation.
std::optional<Read> SharedWatches::readOf(const auth::Call& call) const {
  if (!call.caller.isKubernetesUser() || call.impersonation) return std::nullopt;
  return Read::of(call.request, call.info, resources_);
}

Task<Result<http::Response>> SharedWatches::serve(auth::Call& call, Read read) {
  const auto verdict = co_await authorizer_(call.user(), call.info);
  if (verdict && verdict->allows()) {
    if (auto start = co_await feeds_.start(read, call.user().name)) {
      ++fromStore_;
      call.annotate("authorization.k8s.io/decision", "allow");
      call.annotate("authorization.k8s.io/reason", verdict->reason);
      call.annotate("postern/shared", "true");
      co_return respond(call, read, *std::move(start));
    }
  }
  ++forwarded_;
  co_return co_await forwarder_.forward(call, call.request);
}

http::Response SharedWatches::respond(const auth::Call& call, const Read& read, Start start) {
  http::Response response{.headers = {{"date", http::formatDate(wallNow())}}};
  http::Headers& headers = response.headers;
  for (const std::string& warning : start.warnings) headers.add("warning", warning);
  if (read.kind == Read::Kind::List) {
    headers.add("content-type", kube::cache::contentTypeOf(start.type.encoding));
    headers.add("content-length", std::to_string(start.snapshot->bytes.size()));
    if (start.isGzipped) {
      headers.add("content-encoding", "gzip");
      headers.add("vary", "Accept-Encoding");
    }
    response.body = listBody(std::move(start.snapshot));
    return response;
  }
  headers.add("content-type", kube::cache::contentTypeOfWatch(start.type.encoding));
  auto body = std::make_unique<WatchBody>(read, monitor_, call.caller.user, call.info);
  if (start.events) {
    body->begin(std::move(start));
  } else {
    body->beginLater(feeds_.start(read, call.user().name, /*isHeadSent=*/true));
  }
  response.body = std::move(body);
  return response;
}

void SharedWatches::report(metrics::Report& report) const {
  constexpr metrics::Metric kReads{"postern_shareable_reads_total",
                                   "Lists and watches that could be shared, by who answered them."};
  report.counter(kReads, {{"source", "store"}}, fromStore_);
  report.counter(kReads, {{"source", "apiserver"}}, forwarded_);
  report.gauge({"postern_shared_watchers", "Open watches that are served from the store."}, {},
               monitor_.size());
}

}  // namespace postern::gateway::shared_watches
