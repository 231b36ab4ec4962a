#pragma once

// For tests alone.

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "routing/dial_dispatcher.h"
#include "routing/registration.h"
#include "tunnel/native/agent_end.h"
#include "tunnel/native/resumption/testing.h"
#include "tunnel/native/server_end.h"

namespace postern::routing {

// A server and the agent of the node "shop", with all their real parts from the dispatcher to the
// target. Each tunnel's link is in memory, and the test decides what crosses it.
class ServerAndAgent {
 public:
  using Link = tunnel::native::MemoryLink;
  // The ends of a link.
  static constexpr size_t kServer = 0;
  static constexpr size_t kAgent = 1;

  // A stream, which is known by the port that it dials.
  struct Call {
    explicit Call(size_t number)
        : port(static_cast<uint16_t>(number + 1)), caller(number, 0), target(number, 1) {}

    uint16_t port;
    tunnel::native::StreamUser caller;
    tunnel::native::StreamUser target;
    bool isAllowed = true;
    std::optional<Error> dialError;
    TaskSet dialling;
  };

  struct Agent {
    tunnel::native::AgentStreams streams;
    const Link* inUse = nullptr;
    TaskSet tunnels;
  };

  explicit ServerAndAgent(Duration timeout) : timeout_(timeout) { startServer(); }

  static store::NodeRecord recordWithKey(std::string key) {
    return {.name = "shop", .keys = {{.purpose = "kubelet", .fingerprint = std::move(key)}}};
  }

  // The earlier one is gone at once, as after a kill. Cut its links first.
  void startServer() {
    serverTunnels_.cancelAll();
    dispatcher_.emplace(Policy{.resumeTimeout = timeout_}, network_);
    dispatcher().markRecordsLoaded();
    dispatcher().markReady();
    ++run_.started;
    resumer().useRun(run_);
    setRecord(recordWithKey("first"));
  }

  // The earlier one runs on, but opens no more tunnels.
  void startAgent() {
    agent().inUse = nullptr;
    agents_.emplace_back();
  }

  // Nothing stands for a deletion.
  void setRecord(const std::optional<store::NodeRecord>& record) {
    dispatcher().sharedDirectory().write()->table.setRecord(
        "shop", record ? std::make_shared<store::NodeRecord>(*record) : nullptr);
    resumer().noteChange("shop");
  }

  Link& connect() {
    Link& link = *links.emplace_back(std::make_shared<Link>());
    agent().inUse = &link;
    agent().tunnels.spawn(serveAtAgent(agent(), link));
    serverTunnels_.spawn(serveAtServer(link));
    return link;
  }

  // As the server's callers do, so it may be tried again on another tunnel.
  Call& dial() {
    Call& call = calls.emplace_back(calls.size());
    call.dialling.spawn(takeAnswer(call, dispatcher().dial({"shop", call.port})));
    return call;
  }

  // Through that resumer, and without trying again.
  Call& dialOnce(Resumer& through) {
    Call& call = calls.emplace_back(calls.size());
    call.dialling.spawn(takeAnswer(call, openOnce(through, {"shop", call.port})));
    return call;
  }

  DialDispatcher& dispatcher() { return dispatcher_.value(); }
  Resumer& resumer() { return dispatcher().resumer(); }
  Agent& agent() { return agents_.back(); }

  std::deque<std::shared_ptr<Link>> links;

 private:
  static Task<> takeAnswer(Call& call, Task<tunnel::DialResult> dialling) {
    tunnel::DialResult stream = co_await dialling;
    if (stream) {
      call.caller.adopt(*std::move(stream));
    } else {
      call.dialError = stream.error();
    }
  }

  Task<tunnel::DialResult> openOnce(Resumer& through, HostPort target) {
    const Plan plan = dispatcher().directory().plan(target);
    if (!plan.tunnel) co_return fail(plan.tunnel.error());
    co_return co_await through.open(
        plan, [&](tunnel::StreamTag tag) { return (*plan.tunnel)->dial(target, std::move(tag)); });
  }

  Task<tunnel::DialResult> dialTarget(HostPort target) {
    Call& call = calls.at(target.port - size_t{1});
    if (!call.isAllowed) co_return fail(Fault::Forbidden, "not that port");
    const auto connection = std::make_shared<Link>();
    call.target.adopt(connection->end(0));
    co_return connection->end(1);
  }

  Task<> serveAtAgent(Agent& owner, Link& link) {
    const tunnel::native::AgentCallbacks callbacks{
        .greeted = [](const tunnel::native::Hello& /*hello*/) {},
        .dial = std::bind_front(&ServerAndAgent::dialTarget, this),
        .streams = &owner.streams,
        .isInUse = [&owner, &link] { return owner.inUse == &link; }};
    std::ignore = co_await tunnel::native::serveAgentEnd(link.end(kAgent), callbacks);
  }

  Task<> serveAtServer(Link& link) {
    tunnel::native::ServerEnd end(link.end(kServer));
    std::optional<Registration> registration;
    TaskSet entering;
    entering.spawn(enter(end, registration));
    const Error why = co_await end.run();
    if (registration) registration->noteEnd(why.message);
  }

  Task<> enter(tunnel::native::ServerEnd& end, std::optional<Registration>& registration) {
    if (!co_await end.untilIntroduced()) co_return end.hangUp("it has sent no settings");
    registration.emplace(dispatcher().sharedDirectory(), "shop", end, auth::Peer());
    co_await registration->publish();
    end.watchForStalls([&registration](bool isStalled) { registration->noteStall(isStalled); });
    end.greet(tunnel::native::Hello{.runs = {run_}}.encode());
  }

  Duration timeout_;
  tunnel::native::ServerRun run_{"server:6443"};
  Network network_;
  std::optional<DialDispatcher> dispatcher_;
  TaskSet serverTunnels_;
  std::deque<Agent> agents_{1};

 public:
  std::deque<Call> calls;  // Last, since their streams must not outlive the server.
};

}  // namespace postern::routing
