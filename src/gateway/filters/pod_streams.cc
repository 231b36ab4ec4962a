#include "gateway/filters/filters.h"
#include "gateway/pod_streams/cut_detector.h"

namespace postern::gateway::filters {
namespace {

Answer servePodStream(pod_streams::EgressDials& dials, Exchange& exchange, Next next) {
  pod_streams::CutDetector detector(exchange.info, exchange.request, dials, exchange.podNode);
  http::Response response = co_await next(exchange);
  detector.watch(response);
  co_return response;
}

}  // namespace

Answer podStreams(pod_streams::EgressDials& dials, Exchange& exchange, Next next) {
  if (!pod_streams::CutDetector::appliesTo(exchange.info)) return next(exchange);
  return servePodStream(dials, exchange, next);
}

}  // namespace postern::gateway::filters
