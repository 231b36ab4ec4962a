#include "podnet/node/pod_network.h"

#include <utility>

#include "base/last_failure.h"
#include "base/log.h"
#include "base/text.h"
#include "podnet/node/routes.h"

namespace postern::podnet {

Task<> PodNetwork::serveServer(Stream& stream) {
  const Result<> ended =
      co_await router_.serveServer(stream, std::bind_front(&PodNetwork::onAssignment, this));
  if (!ended && ended.error().fault == Fault::Invalid)
    log::warning("pod network: the server broke the protocol: {}", ended.error().message);
}

Result<> PodNetwork::onAssignment(std::string_view message) {
  TRY_ASSIGN(Assignment assignment, Assignment::decode(message));
  router_.useRanges(assignment.clusterRanges, assignment.ranges);
  const bool isFirst = !std::exchange(assignment_, std::move(assignment));
  if (isFirst) running_.spawnEssential("sets the pod network up", keepSetUp());
  changed_.notify();
  return {};
}

Task<> PodNetwork::keepSetUp() {
  Backoff backoff(100ms, 10s);
  for (LastFailure failure;;) {
    const bool wasUp = hasDevice_ && failure.cause().empty();
    const Result<> done = setUp(assignment_.value());
    if (failure.isNew(done)) log::warning("no pod network: {}", failure.cause());
    if (done && !wasUp)
      log::info("the pod network is up, with {}", joinWith(textsOf(assignment_->ranges), " and "));
    status_.trouble = failure.cause();
    router_.tellServers(status_.encode());
    if (done) {
      backoff.reset();
      co_await changed_.wait();
    } else {
      co_await untilNotified(changed_, backoff.next());
    }
  }
}

Result<> PodNetwork::setUp(const Assignment& assignment) {
  if (assignment.ranges.empty()) return fail(Fault::Unavailable, "{}", assignment.refusal);
  if (!hasDevice_) {
    TRY_ASSIGN(Descriptor device, TunDevice::open());
    running_.spawn(serveDevice(std::move(device)));
  }
  return routeIntoDevice(assignment.clusterRanges, assignment.ranges);
}

Task<> PodNetwork::serveDevice(Descriptor device) {
  hasDevice_ = true;
  log::warning("pod network: {}", (co_await router_.serveDevice(std::move(device))).message);
  hasDevice_ = false;
  changed_.notify();
}

}  // namespace postern::podnet
