#include "podnet/node/pod_network.h"

#include <utility>

#include "base/last_failure.h"
#include "base/log.h"
#include "base/scope_exit.h"
#include "base/text.h"

namespace postern::podnet {
namespace {

// The server's word is better than the saved one, which may name a neighbour that was since
// revoked.
constexpr Duration kTimeForServerToSpeak = 3s;
constexpr Duration kTimeBetweenRepairs = 30s;

}  // namespace

PodNetwork::PodNetwork(Settings settings)
    : settings_(std::move(settings)),
      lan_(settings_.lan, std::bind_front(&PodNetwork::serveNeighbour, this),
           std::bind_front(&PodNetwork::askAbout, this)) {}

void PodNetwork::start(std::string saved) { saving_.spawn(keepSaved(std::move(saved))); }

void PodNetwork::handOver() {
  saving_.cancelAll();
  lan_.closePorts();
}

std::vector<Cidr> PodNetwork::ownRanges() const {
  if (!assignment_) return {};
  return assignment_->ranges.empty() ? assignment_->localRanges : assignment_->ranges;
}

void PodNetwork::noteServer(bool hasPodNetwork) {
  serverHasNone_ = !hasPodNetwork;
  leaveIfServerHasNone();
}

// Links on the LAN would otherwise go on, and never hear of a revocation.
void PodNetwork::leaveIfServerHasNone() {
  if (!serverHasNone_ || serverStreams_ > 0) return;
  if (assignment_) {
    follow({.clusterRanges = assignment_->clusterRanges,
            .refusal = "the server runs without --pod-network"});
  }
  changed_.notify();
}

Task<> PodNetwork::serveServer(Stream& stream) {
  ++serverStreams_;
  const ScopeExit leave([this] {
    --serverStreams_;
    leaveIfServerHasNone();
  });
  const Result<> ended =
      co_await router_.serveServer(stream, std::bind_front(&PodNetwork::onAssignment, this));
  if (!ended && ended.error().fault == Fault::Invalid)
    log::warning("pod network: the server broke the protocol: {}", ended.error().message);
}

Result<> PodNetwork::onAssignment(std::string_view message) {
  TRY_ASSIGN(Assignment assignment, Assignment::decode(message));
  follow(std::move(assignment));
  return {};
}

void PodNetwork::follow(Assignment assignment) {
  router_.useRanges(assignment.clusterRanges, assignment.ranges);
  lan_.follow(assignment);
  const bool isFirst = !std::exchange(assignment_, std::move(assignment));
  if (isFirst) running_.spawnEssential("sets the pod network up", keepSetUp());
  changed_.notify();
}

// So that a site's nodes find each other again after a restart with the uplink down.
Task<> PodNetwork::keepSaved(std::string saved) {
  const auto hasHeard = [this] { return assignment_ || serverHasNone_; };
  if (!saved.empty()) {
    if (!hasHeard()) co_await untilNotified(changed_, kTimeForServerToSpeak);
    if (Result<Assignment> last = Assignment::decode(saved); !last) {
      log::warning("pod network: what was saved is damaged: {}", last.error().message);
    } else if (!hasHeard()) {
      log::info("pod network: no server has spoken, so its last word stands");
      follow(*std::move(last));
    }
  }
  Backoff backoff(1s, 1min);
  for (LastFailure failure;;) {
    while (toSave() == saved) co_await changed_.wait();
    const std::string text = toSave();
    const Result<> done = co_await settings_.save(text);
    if (failure.isNew(done)) log::warning("pod network: {}", failure.cause());
    saved = done ? text : "";
    if (!done) co_await sleepFor(backoff.next());
  }
}

std::string PodNetwork::toSave() const {
  if (!assignment_ || assignment_->ranges.empty()) return "";
  Assignment whole = *assignment_;
  whole.neighbours = lan_.vouched();
  return whole.neighbours.empty() && !settings_.savesAlways ? "" : whole.encode();
}

Task<Result<>> PodNetwork::serveNeighbour(Stream& stream, std::vector<Cidr> ranges) {
  ++status_.links;
  router_.tellServers(status_.encode());
  const ScopeExit leave([this] {
    --status_.links;
    router_.tellServers(status_.encode());
  });
  co_return co_await router_.serveNeighbour(stream, std::move(ranges));
}

void PodNetwork::askAbout(std::vector<Neighbour> neighbours) {
  if (std::exchange(status_.neighbours, std::move(neighbours)) != status_.neighbours)
    router_.tellServers(status_.encode());
}

Task<> PodNetwork::keepSetUp() {
  Backoff backoff(100ms, 10s);
  for (LastFailure failure;;) {
    const bool wasUp = hasDevice_ && failure.cause().empty();
    const Assignment assignment = assignment_.value();
    const Result<> done = co_await setUp(assignment);
    if (failure.isNew(done)) log::warning("no pod network: {}", failure.cause());
    if (done && !wasUp)
      log::info("the pod network is up, with {}", joinWith(textsOf(assignment.ranges), " and "));
    status_.trouble = failure.cause();
    router_.tellServers(status_.encode());
    if (done) {
      lan_.open();
      backoff.reset();
    }
    const bool isOutdated = assignment != assignment_ || (done && !hasDevice_);
    if (!isOutdated) co_await untilNotified(changed_, done ? kTimeBetweenRepairs : backoff.next());
  }
}

Task<Result<>> PodNetwork::setUp(Assignment assignment) {
  const bool isRefused = assignment.ranges.empty();
  const Layout layout{assignment.clusterRanges, ownRanges(), settings_.cniFolder};
  if (!layout.ownRanges.empty()) {
    if (!hasDevice_) {
      CO_TRY_ASSIGN(Descriptor device, TunDevice::open());
      running_.spawn(serveDevice(std::move(device)));
    }
    CO_TRY(co_await helper_.run(
        std::bind_front(layout == layout_ ? repairMachine : setUpMachine, layout)));
    layout_ = layout;
  }
  if (isRefused) co_return fail(Fault::Unavailable, "{}", assignment.refusal);
  co_return {};
}

Task<> PodNetwork::serveDevice(Descriptor device) {
  hasDevice_ = true;
  log::warning("pod network: {}", (co_await router_.serveDevice(std::move(device))).message);
  hasDevice_ = false;
  changed_.notify();
}

}  // namespace postern::podnet
