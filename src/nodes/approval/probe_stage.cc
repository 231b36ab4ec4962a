#include "nodes/approval/probe_stage.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "net/socket.h"
#include "nodes/approval/grants.h"
#include "nodes/approval/probe_pods.h"
#include "nodes/approval/probe_verdict.h"

namespace postern::approval {
namespace {

constexpr size_t kMostEchoes = 64;
constexpr size_t kMostNodesDialled = 128;
constexpr size_t kControlsAtOnce = 256;
constexpr size_t kMostTargets = 4000;
constexpr Duration kTimeForEcho = 2s;
// Beyond its waits, for a probe's last dials and for the kubelet to report its end.
constexpr Duration kTimeForProbeToEnd = 1min;

struct Echo {
  std::string node;
  ObjectName name;                                // Of its pod, and of its Service.
  std::vector<std::string> addresses{"0.0.0.0"};  // The Service's, once it has any.
};

// The candidate, the controllers, and then others, as long as there is room.
std::vector<const Member*> sampleOf(const Run& run, size_t most, bool (*qualifies)(const Member&)) {
  std::vector<const Member*> sample{&run.candidate};
  for (const bool controllers : {true, false}) {
    for (const auto& [name, member] : run.snapshot.members) {
      if (member.isController == controllers && name != run.candidate.name && qualifies(member) &&
          sample.size() < most) {
        sample.push_back(&member);
      }
    }
  }
  return sample;
}

std::vector<Echo> echoesOf(const Run& run) {
  const auto takesOne = [](const Member& member) {
    return member.isTrusted() && member.whyOffline.empty() &&
           (member.isController || !member.isCordoned);
  };
  std::vector<Echo> echoes;
  for (const Member* member :
       sampleOf(run, run.profile.probes.betweenNodes ? kMostEchoes : 1, takesOne))
    echoes.push_back({member->name, ProbeObjects(run).nameFor(std::to_string(echoes.size()))});
  return echoes;
}

std::vector<Target> nodePortTargetsOf(const Run& run) {
  std::vector<uint16_t> ports;
  for (const TargetName& name : run.profile.probes.closedNodePorts)
    std::ranges::move(run.services.nodePortsOf(name), std::back_inserter(ports));
  std::vector<Target> targets;
  for (const Member* member :
       sampleOf(run, kMostNodesDialled, [](const Member&) { return true; })) {
    for (const Ip& address : member->reportedAddresses) {
      for (const uint16_t port : ports) {
        const HostPort target{address.text(), port};
        targets.push_back({member->name + " " + target.text(), target});
      }
    }
  }
  return targets;
}

ProbePlan planProbes(const Run& run, const std::vector<Echo>& echoes) {
  const Profile::Probes& probes = run.profile.probes;
  ProbePlan plan{.control = {echoes.front().addresses.front(), ProbeObjects(run).controlPort()}};
  const auto add = [](std::vector<Target>& list, const std::vector<Target>& targets) {
    std::set<std::string> names;
    for (const Target& target : list) names.insert(target.name);
    for (const Target& target : targets) {
      if (names.insert(target.name).second) list.push_back(target);
    }
  };
  for (const Echo& echo : echoes)
    add(plan.open, targetsAt("echo on " + echo.node, echo.addresses, run.profile.workload.port));
  for (const TargetName& name : probes.open) add(plan.open, run.services.resolve(name));
  const auto gates =
      probes.gate ? run.services.resolve(*probes.gate) : std::vector{plan.open.front()};
  plan.gate = gates.front();
  add(plan.open, gates);
  plan.closed = run.profile.workload.isolated ? plan.open : gates;
  for (const TargetName& name : probes.closed) add(plan.closed, run.services.resolve(name));
  add(plan.closed, nodePortTargetsOf(run));
  return plan;
}

std::string nodesOf(const std::vector<Echo>& echoes) {
  std::vector<std::string> nodes;
  nodes.reserve(echoes.size());
  for (const Echo& echo : echoes) nodes.push_back(echo.node);
  return joinWith(nodes, ", ");
}

Task<Result<std::string>> startEchoes(Run& run, std::vector<Echo>& echoes) {
  const ProbeObjects objects(run);
  CO_TRY(co_await grantProbesAccess(run));
  if (!run.profile.probes.gate)
    CO_TRY(co_await run.temporaries.create(kPolicies, objects.gateIngress(echoes.front().name)));
  for (Echo& echo : echoes) {
    CO_TRY(co_await run.temporaries.create(kPods, objects.echoPod(echo.name, echo.node)));
    CO_TRY_ASSIGN(const json::Value service,
                  co_await run.temporaries.create(kServices, objects.echoService(echo.name)));
    echo.addresses = json::texts(service, "/spec/clusterIPs");
  }
  for (const Echo& echo : echoes) {
    const Result<> started = co_await untilStarted(run.api, echo.name, run.profile.probes.wait);
    if (!started) co_return started.error().within("on {}", echo.node);
  }
  co_return "running on " + nodesOf(echoes);
}

Task<Result<Findings>> dialFromPod(Run& run, Role role, const ProbePlan& plan) {
  if (plan.open.size() + plan.closed.size() > kMostTargets) {
    co_return fail(Fault::TooLarge, "there are more than {} targets; list fewer closedNodePorts",
                   kMostTargets);
  }
  const ProbeObjects objects(run);
  const bool isNegative = role == Role::Negative;
  const ObjectName pod = objects.nameFor(isNegative ? "negative" : "positive");
  if (isNegative) CO_TRY(co_await grantControlPath(run, pod));
  CO_TRY(co_await run.temporaries.create(
      kPods, objects.dialPod(role, pod,
                             isNegative ? plan.negativeArguments() : plan.positiveArguments())));
  const Duration wait = run.profile.probes.wait;
  CO_TRY(co_await untilStarted(run.api, pod, wait));
  CO_TRY_ASSIGN(const std::string log,
                co_await outputOf(run.api, pod, 2 * wait + kTimeForProbeToEnd));
  co_return Findings::parse(log);
}

Task<> tryFromHere(HostPort target, Findings& controls) {
  const auto socket =
      co_await withTimeout(kTimeForEcho, "it", Socket::connect(target.ip().value(), target.port));
  if (socket) controls.noteConnected(target);
}

// A node's firewall hides its ports from every pod, but not from the controller.
Task<> addControlsFromController(const Run& run, Findings& controls) {
  TaskSet dialling;
  for (const Target& target : nodePortTargetsOf(run)) {
    if (dialling.size() == kControlsAtOnce) co_await dialling.untilEmpty();
    if (!controls.outcomeOf(target.address)) dialling.spawn(tryFromHere(target.address, controls));
  }
  co_await dialling.untilEmpty();
}

// The negative pod comes second, so that each target is known to have been up by then.
Task<bool> probeFromPods(Run& run, const ProbePlan& plan) {
  Report& report = run.report;
  const std::string first = "reach " + plan.open.front().name;
  report.begin(first);
  auto positive = co_await dialFromPod(run, Role::Positive, plan);
  if (positive) {
    judgeReach(plan, *positive, report);
  } else {
    report.add(first, fail(positive.error()));
  }
  if (report.firstFailure() != nullptr) co_return false;

  report.begin("policy gate");
  if (run.profile.probes.fromController) co_await addControlsFromController(run, *positive);
  const auto negative = co_await dialFromPod(run, Role::Negative, plan);
  const auto gate =
      negative ? judgeGate(plan, *negative, run.profile.probes.wait) : fail(negative.error());
  report.add("policy gate", gate);
  if (gate) judgeBlocks(plan, *positive, *negative, run.profile.probes.failsUnproved, report);
  co_return report.firstFailure() == nullptr;
}

// The answer is to this very connection, as a line in the pod's log would not be.
Task<Result<Ip>> sourceSeenBy(const Echo& echo, const HostPort& address) {
  CO_TRY_ASSIGN(const auto socket, co_await Socket::connect(address.ip().value(), address.port));
  CO_TRY_ASSIGN(const std::string line, co_await readAll(*socket, 1024));
  const json::Value answer = json::parse(line).value_or(nullptr);
  const auto source = Ip::parse(json::text(answer, "/source"));
  if (source && json::text(answer, "/name") == echo.name.name) co_return *source;
  co_return fail(Fault::Invalid, "something else than the echo pod answered");
}

Task<Result<std::string>> observeSource(Run& run, const Echo& echo, HostPort address,
                                        RangesByNode& observed) {
  for (const auto until = Clock::now() + run.profile.probes.wait;; co_await sleepFor(250ms)) {
    const auto source = co_await withTimeout(kTimeForEcho, "the dial", sourceSeenBy(echo, address));
    if (!source && Clock::now() < until) continue;
    if (!source) co_return source.error().within("this host cannot reach {}", address.text());
    if (std::ranges::count(run.ownAddresses, *source) == 0) {
      co_return fail(Fault::Forbidden, "the pod saw {}, which is not an address of this host",
                     source->text());
    }
    observed[echo.node].insert(rangeOfOne(*source).text());
    co_return "the pod saw " + source->text();
  }
}

// Passes are counted, so that a probe which ends in any other way is a failure.
Task<bool> allPass(std::vector<Task<bool>> probes) {
  size_t passed = 0;
  TaskSet running;
  for (Task<bool>& probe : probes) {
    running.spawn([](Task<bool> one, size_t& count) -> Task<> {
      if (co_await one) ++count;
    }(std::move(probe), passed));
  }
  co_await running.untilEmpty();
  co_return passed == probes.size();
}

void listPlan(const ProbePlan& plan, Report& report) {
  for (const Target& target : plan.open)
    report.add({"reach " + target.name, Status::Planned, "a pod on the node must connect"});
  report.add({"policy gate", Status::Planned, "time how long a new pod reaches " + plan.gate.name});
  for (const Target& target : plan.closed)
    report.add({"block " + target.name, Status::Planned, "a workload's pod must not connect"});
}

}  // namespace

Task<bool> probeNetwork(Run& run, RangesByNode& observed) {
  if (run.profile.probes.image.empty()) {
    run.skip("echo pods", "no network probe ran, as there is no --image or probes.image");
    co_return true;
  }
  std::vector<Echo> echoes = echoesOf(run);
  if (!co_await run.step("echo pods", "start them on " + nodesOf(echoes), startEchoes(run, echoes)))
    co_return false;
  const ProbePlan plan = planProbes(run, echoes);
  std::vector<Task<bool>> probes;
  if (run.isDryRun) {
    listPlan(plan, run.report);
  } else {
    probes.push_back(probeFromPods(run, plan));
  }
  for (const Echo& echo : echoes) {
    if (!run.profile.probes.fromController) break;
    for (const Target& target :
         targetsAt("from controller to " + echo.node, echo.addresses, run.profile.workload.port)) {
      probes.push_back(run.step(target.name, "the pod must see an address of this host",
                                observeSource(run, echo, target.address, observed)));
    }
  }
  co_return co_await allPass(std::move(probes));
}

}  // namespace postern::approval
