#include "cli/setup/plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <set>

#include "base/text.h"
#include "cli/setup/stamp.h"
#include "cli/setup/texts.h"
#include "kube/yaml.h"

namespace postern::setup {
namespace {

using enum Change::Kind;

Change systemctl(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "systemctl");
  return {.kind = Run, .command = std::move(arguments)};
}

// The agent's options are in the file that the manual and the package name, so there the user's
// lines stand beside join's. Every other file is all join's, or all the user's.
bool isShared(const std::string& path) { return path == kAgentOptionsPath; }

bool isUnedited(const std::string& path, const StampedFile& file) {
  return file.isIntact() && (isShared(path) || (file.before.empty() && file.after.empty()));
}

std::optional<StampedFile> stampAt(const Machine& machine, const std::string& path) {
  return StampedFile::parse(machine.textOf(path));
}

// One of the settings that join wrote there, or else nothing.
std::string settingAt(const Machine& machine, const std::string& path, std::string_view pointer) {
  const auto file = stampAt(machine, path);
  return file ? json::text(kube::parseYaml(file->body).value_or(nullptr), pointer) : "";
}

// Whether the agent's credentials came of a token that join gave it.
bool ownsCredentials(const Machine& machine) {
  return !settingAt(machine, kAgentOptionsPath, "/token-file").empty();
}

// What the user has written in the agent's options.
Result<json::Value> usersOptions(const Machine& machine) {
  const auto file = stampAt(machine, kAgentOptionsPath);
  return kube::parseYaml(file ? file->before + file->after : machine.textOf(kAgentOptionsPath));
}

// A list's items, or one value, as the agent reads either.
std::string flattened(const json::Value& value) {
  return value.is_array() ? joinWith(json::texts(value, ""), ",") : json::text(value, "");
}

// Takes join's text out of a file. False if there is none, or it is the user's now.
bool planRemoval(Plan& plan, const Machine& machine, const std::string& path) {
  const auto file = stampAt(machine, path);
  if (!file) return false;
  if (!isUnedited(path, *file)) {
    plan.kept.push_back(path);
    return false;
  }
  const std::string rest = file->before + file->after;
  plan.changes.push_back({rest.empty() ? Remove : Write, path, rest});
  return true;
}

class JoinPlanner {
 public:
  JoinPlanner(const Request& request, const Cluster& cluster, const Machine& machine)
      : request_(request),
        cluster_(cluster),
        machine_(machine),
        runtime_(machine.runtime.value_or(Runtime())) {}

  Plan plan() && {
    const std::string noted = machine_.textOf(kStaleUnitsPath);
    for (const std::string_view unit : splitList(noted, '\n')) stale_.emplace(unit);
    planAgent();
    planKubelet();
    planKubeProxy();
    want(unitPath(kNodeTarget), nodeTarget(request_), kNodeTarget);
    // First, or a run that is stopped after it has written them would leave nothing to go by.
    if (!stale_.empty()) {
      plan_.changes.insert(plan_.changes.begin(),
                           {Write, kStaleUnitsPath, fmt::format("{}\n", fmt::join(stale_, "\n"))});
    }
    planStart();
    return std::move(plan_);
  }

 private:
  void planAgent() {
    planUnit(kAgentUnit, agentDropIn(request_, cluster_, machine_));
    planAgentOptions();
    if (!request_.proxyVariables.empty()) {
      want(kProxyVariablesPath, proxyVariables(request_), kAgentUnit, WriteSecret);
    } else if (planRemoval(plan_, machine_, kProxyVariablesPath)) {
      stale_.insert(kAgentUnit);
    }
    if (cluster_.hasPodNetwork) wantFolder(runtime_.cniConfigFolder);
    if (cluster_.knowsNode || machine_.textOf(kTokenPath) == request_.token + "\n") return;
    plan_.changes.push_back({WriteSecret, kTokenPath, request_.token + "\n"});
    // A kubelet whose Node was deleted registers again only as it starts.
    stale_.insert(kServices.begin(), kServices.end());
  }

  void planAgentOptions() {
    const Result<json::Value> theirs = usersOptions(machine_);
    if (!theirs) {
      plan_.conflicts.push_back(
          {fmt::format("{}: {}", kAgentOptionsPath, theirs.error().message), "Correct it."});
      return;
    }
    const auto has = [&](const std::string& key) {
      return !json::at(*theirs, "/" + key).is_null();
    };
    const auto refuse = [&](std::string_view key, std::string_view why) {
      plan_.conflicts.push_back({fmt::format("{} sets {}, {}", kAgentOptionsPath, key, why),
                                 "Remove that line, or give join the same.", true});
    };
    json::Object ours = agentOptions(request_, cluster_, runtime_);
    if (cluster_.knowsNode && !ownsCredentials(machine_)) ours.erase("token-file");
    if (has("kubeconfig")) refuse("kubeconfig", "so its kubelet is in a cluster already");
    for (const char* key : {"token", "token-file"}) {
      if (!has(key)) continue;
      ours.erase("token-file");
      if (!cluster_.knowsNode) refuse(key, "and join needs to give its own token");
    }
    json::Object added;
    for (const auto& [key, value] : ours) {
      if (!has(key)) {
        added[key] = value;
      } else if (flattened(json::at(*theirs, fmt::format("/{}", std::string(key)))) !=
                 flattened(value)) {
        refuse(key, "but not to " + flattened(value));
      }
    }
    const size_t before = plan_.changes.size();
    want(kAgentOptionsPath, yamlOf(added), kAgentUnit);
    if (plan_.changes.size() > before && !kube::parseYaml(plan_.changes.back().text))
      plan_.conflicts.push_back({fmt::format("join cannot add to {}", kAgentOptionsPath),
                                 "Write it as lines of key: value, in UTF-8."});
  }

  void planKubelet() {
    planUnit(kKubeletUnit, kubeletDropIn(request_, machine_));
    wantFolder(kKubeletDropIns);
    want(kKubeletConfigPath, kubeletConfig(cluster_, runtime_, machine_.resolvConf.value_or("")),
         kKubeletUnit);
  }

  void planKubeProxy() {
    if (request_.runsKubeProxy) {
      planUnit(kKubeProxyUnit, kubeProxyDropIn(request_, cluster_, machine_));
    } else if (stampAt(machine_, dropInPath(kKubeProxyUnit))) {
      plan_.changes.push_back(systemctl({"stop", kKubeProxyUnit}));
      planRemoval(plan_, machine_, unitPath(kKubeProxyUnit));
      planRemoval(plan_, machine_, dropInPath(kKubeProxyUnit));
      stale_.insert(kNodeTarget);
    }
  }

  // The drop-in comes first, since it is what tells an undo that the unit is join's.
  void planUnit(const std::string& unit, const std::string& dropIn) {
    if (machine_.unit(unit).isMasked) {
      plan_.conflicts.push_back({unit + " is masked", "Run `systemctl unmask " + unit + "`."});
      return;
    }
    want(dropInPath(unit), dropIn, unit);
    if (machine_.unit(unit).file.empty() || stampAt(machine_, unitPath(unit)))
      want(unitPath(unit), baseUnit(unit), unit);
  }

  void planStart() {
    std::vector<Change>& changes = plan_.changes;
    if (!stale_.empty()) changes.push_back(systemctl({"daemon-reload"}));
    if (!machine_.unit(kNodeTarget).isEnabled)
      changes.push_back(systemctl({"enable", kNodeTarget}));
    for (const std::string unit : kServices) {
      if (unit == kKubeProxyUnit && !request_.runsKubeProxy) continue;
      // Not a stop and a start: this command may be running in a login through the agent's tunnel.
      if (stale_.contains(unit) || !machine_.unit(unit).isActive)
        changes.push_back(systemctl({"restart", unit}));
    }
    const std::string cniFolder = settingAt(machine_, kAgentOptionsPath, "/cni-conf-dir");
    if (!cluster_.hasPodNetwork && !cniFolder.empty())
      changes.push_back({RemovePodNetwork, cniFolder});
    if (!stale_.empty()) changes.push_back({Remove, kStaleUnitsPath});
    changes.push_back({AwaitTunnel});
    if (!cluster_.knowsNode || machine_.files.contains(kTokenPath))
      changes.push_back({Remove, kTokenPath});
    changes.push_back({AwaitReady});
  }

  void wantFolder(const std::string& path) {
    if (!machine_.folders.contains(path)) plan_.changes.push_back({MakeFolder, path});
  }

  // `unit` is the one that reads the file.
  void want(const std::string& path, const std::string& body, const std::string& unit,
            Change::Kind kind = Write) {
    const auto present = machine_.files.find(path);
    const auto file = stampAt(machine_, path);
    std::string text = machine_.textOf(path);
    if (present != machine_.files.end() && !present->second) {
      plan_.conflicts.push_back({present->second.error().message, "Move it away."});
    } else if (present != machine_.files.end() && !file && !isShared(path)) {
      plan_.conflicts.push_back(
          {path + " is there already, and join did not write it", "Move it away."});
    } else if (file && !isUnedited(path, *file) && file->wasWrittenAs(body)) {
      plan_.kept.push_back(path);
    } else if (file && !isUnedited(path, *file)) {
      plan_.conflicts.push_back({path + " needs to change, and you have edited it",
                                 "Move your edit out of what join wrote, and delete that.", true});
    } else if (!file || file->body != body) {
      if (!text.empty() && !text.ends_with('\n')) text += '\n';
      plan_.changes.push_back(
          {kind, path, file ? file->before + stamped(body) + file->after : text + stamped(body)});
      stale_.insert(unit);
    }
  }

  const Request& request_;
  const Cluster& cluster_;
  const Machine& machine_;
  Runtime runtime_;
  Plan plan_;
  std::set<std::string> stale_;
};

}  // namespace

std::string Change::summary() const {
  switch (kind) {
    case MakeFolder: return "make the folder " + path;
    case Write: return "write " + path;
    case WriteSecret: return "write " + path + ", which only root may read";
    case Remove: return "remove " + path;
    case RemoveIfEmpty: return "remove " + path + ", if it is empty";
    case RemoveTree: return "remove " + path + ", and all that is in it";
    case Run:
    case TryToRun: return "run " + joinWith(command, " ");
    case RemovePods: return "stop and remove every pod, through " + path;
    case RemovePodNetwork:
      return "remove the pod network's devices, routes, nftables table, and file in " + path;
    case AwaitTunnel: return "wait for the agent's tunnel";
    case AwaitReady: return "wait until the node is Ready";
  }
  return "";
}

std::string Plan::toText() const {
  std::string text;
  for (const Change& change : changes) {
    text += "  " + printable(change.summary()) + "\n";
    if (change.kind != Write) continue;
    // The user's own lines may hold a token.
    const auto file = StampedFile::parse(change.text);
    if (!file) continue;
    for (const std::string_view line : splitList(file->body, '\n'))
      text += "      " + printable(line, 4096) + "\n";
  }
  return text;
}

Plan planJoin(const Request& request, const Cluster& cluster, const Machine& machine) {
  return JoinPlanner(request, cluster, machine).plan();
}

Plan planUndo(const Machine& machine) {
  Plan plan;
  std::vector<Change>& changes = plan.changes;
  const auto isOurs = [&](const char* unit) { return stampAt(machine, dropInPath(unit)); };
  if (stampAt(machine, unitPath(kNodeTarget)) && machine.unit(kNodeTarget).isEnabled)
    changes.push_back(systemctl({"disable", kNodeTarget}));
  for (const char* unit : {kKubeProxyUnit, kKubeletUnit, kAgentUnit}) {
    if (isOurs(unit) && !machine.unit(unit).file.empty())
      changes.push_back(systemctl({"stop", unit}));
  }
  // Before the network goes, which the runtime needs to take a pod's own down.
  const std::string socket = settingAt(machine, kKubeletConfigPath, "/containerRuntimeEndpoint");
  if (isOurs(kKubeletUnit) && !socket.empty()) changes.push_back({RemovePods, socket});
  if (isOurs(kKubeProxyUnit) && machine.kubeProxy)
    changes.push_back({.kind = TryToRun, .command = {machine.kubeProxy->path, "--cleanup"}});
  const std::string cniFolder = settingAt(machine, kAgentOptionsPath, "/cni-conf-dir");
  if (isOurs(kAgentUnit) && !cniFolder.empty()) changes.push_back({RemovePodNetwork, cniFolder});

  // An agent that the user had set up goes on as it was.
  const bool agentStays = !json::at(usersOptions(machine).value_or(nullptr), "/server").is_null();
  if (ownsCredentials(machine) && !agentStays && machine.folders.contains(kAgentFolder)) {
    changes.push_back({RemoveTree, kAgentFolder});
  } else if (machine.files.contains(kTokenPath)) {
    changes.push_back({Remove, kTokenPath});
  }
  for (const std::string& path : plannedFiles()) planRemoval(plan, machine, path);
  if (machine.files.contains(kStaleUnitsPath)) changes.push_back({Remove, kStaleUnitsPath});
  if (changes.empty()) return plan;
  for (const std::string& folder : plannedFolders()) {
    if (folder != kAgentFolder && machine.folders.contains(folder))
      changes.push_back({RemoveIfEmpty, folder});
  }
  changes.push_back(systemctl({"daemon-reload"}));
  if (isOurs(kAgentUnit) && agentStays && machine.unit(kAgentUnit).isEnabled)
    changes.push_back({.kind = TryToRun, .command = {"systemctl", "start", kAgentUnit}});
  return plan;
}

// In the order of removing.
std::vector<std::string> plannedFiles() {
  std::vector<std::string> paths{unitPath(kNodeTarget), kKubeletConfigPath, kAgentOptionsPath,
                                 kProxyVariablesPath,   kTokenPath,         kStaleUnitsPath};
  for (const char* unit : kServices) paths.insert(paths.end(), {unitPath(unit), dropInPath(unit)});
  return paths;
}

std::vector<std::string> plannedFolders() {
  std::vector<std::string> paths{kAgentFolder, kDataDir, kKubeletDropIns, kConfigFolder};
  for (const char* unit : kServices) paths.push_back(unitPath(unit) + ".d");
  return paths;
}

}  // namespace postern::setup
