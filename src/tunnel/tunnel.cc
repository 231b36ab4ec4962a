#include "tunnel/tunnel.h"

#include <map>

#include "async/cross_loop.h"
#include "net/cross_loop_stream.h"

namespace postern::tunnel {

Task<DialResult> Tunnel::dial(HostPort target, StreamTag tag, bool isToPod) {
  Loop& where = relay_ ? Loop::current() : home_;
  const bool foreign = !where.isCurrent();
  return runOn(where, [self = shared_from_this(), to = std::move(target), named = std::move(tag),
                       isToPod, foreign] { return self->dialHere(to, named, isToPod, foreign); });
}

Task<DialResult> Tunnel::dialHere(HostPort target, StreamTag tag, bool isToPod,
                                  bool forAnotherLoop) {
  if (relay_) co_return co_await relay_(std::move(target), std::move(tag));
  if (dialer_ == nullptr) co_return fail(Fault::Broken, "its tunnel has just ended");
  // The server that asks has not yet heard that the node's agent is another.
  if (tag.opens() && instance == 0)
    co_return fail(Fault::Unavailable, "its tunnel resumes no streams");
  if (isToPod && dialer_->health().streams >= kMostStreamsForPods) {
    co_return fail(Fault::Busy, "the tunnel has {} streams, and keeps the rest for the kubelet",
                   kMostStreamsForPods);
  }
  CO_TRY_ASSIGN(auto stream, co_await dialer_->dialTagged(std::move(target), std::move(tag)));
  co_return forAnotherLoop ? shareAcrossLoops(std::move(stream)) : std::move(stream);
}

Task<Dialer::Health> Tunnel::health() {
  return callOn(home_, [self = shared_from_this()] { return self->healthHere(); });
}

Task<std::vector<Dialer::Health>> Tunnel::healthOf(std::vector<std::shared_ptr<Tunnel>> tunnels) {
  std::map<Loop*, std::vector<size_t>> placesByLoop;
  for (size_t i = 0; i < tunnels.size(); ++i) {
    if (tunnels[i]) placesByLoop[&tunnels[i]->home_].push_back(i);
  }
  std::vector<Dialer::Health> all(tunnels.size());
  for (const auto& [loop, places] : placesByLoop) {
    std::vector<std::shared_ptr<Tunnel>> there;
    for (const size_t place : places) there.push_back(tunnels[place]);
    const auto answers = co_await callOn(*loop, [asked = std::move(there)] {
      std::vector<Dialer::Health> each;
      each.reserve(asked.size());
      for (const auto& one : asked) each.push_back(one->healthHere());
      return each;
    });
    for (size_t i = 0; i < places.size(); ++i) all[places[i]] = answers[i];
  }
  co_return all;
}

Dialer::Health Tunnel::healthHere() const {
  return dialer_ != nullptr ? dialer_->health() : Dialer::Health();
}

void Tunnel::hangUp(std::string reason) {
  home_.post([self = shared_from_this(), why = std::move(reason)] {
    if (self->dialer_ != nullptr) self->dialer_->hangUp(why);
  });
}

void Tunnel::greet(std::shared_ptr<const std::string> hello) {
  home_.post([self = shared_from_this(), text = std::move(hello)] {
    if (self->dialer_ != nullptr) self->dialer_->greet(*text);
  });
}

}  // namespace postern::tunnel
