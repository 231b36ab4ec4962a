#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <iterator>
#include <optional>
#include <tuple>

#include "async/loop.h"
#include "base/crypto.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/agent.h"
#include "cli/command.h"
#include "cli/doctor/agent_check.h"
#include "cli/setup/apply.h"
#include "cli/setup/requirements.h"
#include "cli/setup/survey.h"

namespace postern::cli {
namespace {

constexpr std::array kOptionsOfAgent{"token",   "token-file", "program",    "node-name",
                                     "node-ip", "node-label", "node-taint", "api-cache"};

Result<agent::Config> agentConfigForJoin(Settings settings) {
  for (const Option& option : agentCommand().options)
    settings.fallbacks[option.name] = option.fallback;
  const auto url = parseServerUrl(settings.text("url"));
  if (!url) return url.error().within("the server's URL");
  settings.set("server", {url->text()});
  // Nothing is written there. It lets another user hear of the server and the token too.
  settings.set("data-dir", {::geteuid() == 0 ? setup::kDataDir : "/tmp/" + randomSecret()});
  return agentConfigFrom(settings);
}

Result<setup::Request> joinRequestFrom(const Settings& settings, const agent::Config& config) {
  const json::Object marks = config.labelsAndTaints.toJson();
  setup::Request request{.server = config.servers.front().url.text(),
                         .program = config.program,
                         .token = config.token ? config.token->text() : "",
                         .addresses = config.addresses,
                         .labels = json::texts(marks, "/labels"),
                         .taints = json::texts(marks, "/taints"),
                         .apiCache = std::string(nameOf(config.apiCache)),
                         .runsKubeProxy = !settings.on("no-kube-proxy")};
  for (const char* name : {"HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"}) {
    const char* given = std::getenv(name);
    const std::string value(trim(given != nullptr ? given : ""));
    if (value.contains('\n') || value.contains('\r'))
      return fail(Fault::Invalid, "the variable {} has a line break in it", name);
    if (!value.empty()) request.proxyVariables[name] = value;
  }
  return request;
}

// Adds what only join asks of a server that an agent could use.
std::optional<setup::Cluster> judgeCluster(doctor::Rehearsal& rehearsal) {
  std::optional<setup::Cluster> cluster;
  if (rehearsal.settings) {
    cluster = setup::Cluster::from(*rehearsal.settings);
    cluster->knowsNode = rehearsal.isMember;
  }
  if (rehearsal.report.failure() != nullptr) return cluster;
  doctor::Finding finding = doctor::sound("the server has Kubernetes");
  if (!cluster) {
    finding = doctor::broken(rehearsal.settings.error().message, "Give a token.");
  } else if (!cluster->hasKubernetes) {
    finding = doctor::broken("the server has no Kubernetes", "For a tunnel, use `postern agent`.");
  } else if (rehearsal.hasOtherCluster) {
    finding = doctor::broken(
        "this machine is a node of another cluster",
        fmt::format("Run `postern join --undo`, or remove {}.", setup::kAgentFolder));
  }
  rehearsal.report.lines.push_back({"cluster", std::move(finding)});
  return cluster;
}

// Prints the findings, and fails if any stands in the way.
Result<> reportFindings(const std::vector<doctor::Report>& reports) {
  std::vector<std::string> failed;
  for (const doctor::Report& report : reports) {
    TRY(print(report.toText()));
    for (const auto& [step, finding] : report.lines) {
      if (finding.status == doctor::Finding::Status::Failed &&
          std::ranges::count(failed, step) == 0)
        failed.push_back(step);
    }
  }
  if (failed.empty()) return {};
  return fail(Fault::Invalid, "nothing was changed, as these checks failed: {}",
              joinWith(failed, ", "));
}

Result<> followPlan(const Settings& settings, const setup::Plan& plan,
                    const setup::Waiting& waiting) {
  for (const std::string& path : plan.kept)
    TRY(print(fmt::format("{} stays as it is, since you have edited it.\n", path)));
  if (settings.on("dry-run")) return print("Without --dry-run, this would:\n" + plan.toText());
  ::umask(022);
  TRY(print("changes\n"));
  // The work goes on if the terminal has gone, as one that came through the tunnel will.
  std::ignore = std::signal(SIGHUP, SIG_IGN);
  return setup::carryOut(plan, waiting, [](std::string_view line) {
    std::ignore = print("  " + printable(line) + "\n");
  });
}

Result<> joinMachine(const Settings& settings) {
  TRY_ASSIGN(const Duration limit, settings.parsed("timeout", parseTimeLimit));
  TRY_ASSIGN(const agent::Config config, agentConfigForJoin(settings));
  TRY_ASSIGN(setup::Request request, joinRequestFrom(settings, config));
  doctor::Rehearsal rehearsal = Loop().run(doctor::rehearseJoin(config));
  const std::optional<setup::Cluster> cluster = judgeCluster(rehearsal);
  request.node = rehearsal.node;
  if (cluster && !cluster->wantsKubeProxy) request.runsKubeProxy = false;

  const setup::Machine machine = setup::surveyMachine(settings.text("container-runtime-endpoint"),
                                                      settings.text("resolv-conf"));
  const setup::Waiting waiting{limit, cluster.value_or(setup::Cluster()), request};
  const setup::Plan plan = setup::planJoin(request, waiting.cluster, machine);
  doctor::Report local{"this machine", setup::judgeMachine(request, cluster, machine)};
  // What join would write depends on all the rest, but not whether someone else's file is there.
  const bool isPlanSound = cluster && local.failure() == nullptr;
  for (const setup::Conflict& conflict : plan.conflicts) {
    if (!isPlanSound && conflict.dependsOnText) continue;
    local.lines.push_back({"overwrite", doctor::broken(conflict.detail, conflict.remedy)});
  }
  TRY(reportFindings({local, rehearsal.report}));
  return followPlan(settings, plan, waiting);
}

Result<> undoJoin(const Settings& settings) {
  if (::geteuid() != 0) return fail(Fault::Forbidden, "--undo needs root");
  const setup::Plan plan = setup::planUndo(setup::surveyMachine("", ""));
  if (plan.changes.empty() && plan.kept.empty()) return print("There is nothing to undo.\n");
  TRY(followPlan(settings, plan, {}));
  if (settings.on("dry-run")) return {};
  return print(
      "Pods' volumes and the kubelet's state stay in /var/lib/kubelet.\n"
      "To free the node's name, run `kubectl delete node NAME` on the control plane.\n");
}

Result<> runJoin(const Settings& settings) {
  if (settings.on("undo") == settings.given("url"))
    return fail(Fault::Invalid, "give the server's URL, or else --undo");
  // On a folder that is there already, since a run that fails its checks must leave no trace.
  Result<Descriptor> lock;
  if (!settings.on("dry-run")) lock = lockFolder("/run/systemd/system");
  if (!lock && lock.error().fault == Fault::Conflict)
    return fail(Fault::Conflict, "another `postern join` is running");
  return settings.on("undo") ? undoJoin(settings) : joinMachine(settings);
}

}  // namespace

Command joinCommand() {
  using enum Option::Kind;
  std::vector<Option> options = agentCommand().options;
  std::erase_if(options, [](const Option& option) {
    return std::ranges::count(kOptionsOfAgent, option.name) == 0;
  });
  std::ranges::move(
      bySubject(
          {{"Setting up",
            {{"dry-run", "Show every change, and make none", "", Switch},
             {"undo", "Remove this node's pods, and take back what join did", "", Switch},
             {"timeout", "How long to wait for the node to be Ready", "5m"},
             {"container-runtime-endpoint", "The runtime's socket, if not a usual one"},
             {"resolv-conf", "The resolver's file for pods, if not the machine's"},
             {"no-kube-proxy", "For a cluster that runs it in pods, or needs none", "", Switch}}}}),
      std::back_inserter(options));
  return {"join", "Set this machine up as a node, with systemd", {"[url]"}, options, runJoin};
}

}  // namespace postern::cli
