// Files that people write.

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "agent/dial_rules.h"
#include "base/json_edit.h"
#include "base/text.h"
#include "cli/settings_loader.h"
#include "gateway/audit/policy.h"
#include "kube/kubeconfig.h"
#include "kube/yaml.h"
#include "nodes/approval/host/firewall_rules.h"
#include "nodes/approval/host/ruleset.h"
#include "nodes/approval/probe/dial.h"
#include "nodes/approval/profile.h"
#include "target.h"
#include "tenant/tenant_spec.h"

namespace postern::fuzz {
namespace {

const std::vector<std::string> kYamlSeeds{
    "\ufeffa: '\u201cb\u201d' # c\r\nd:\r\n- e\u00a0f\r\n- !!binary aGk=\r\n",
    "\xff\xfe"
    "a\0:\0 \0b\0"s,
    "---\na: &x {b: [1, 'c''d', \"e\\n\"]}\nf:\n  <<: *x\n  g: |\n    h\n  i: !!str j\n"};

bool checkYaml(std::string_view input) {
  kube::KeyLines lines;
  const auto document = kube::parseYaml(input, &lines);
  if (!accepted(document)) return false;
  if (input.contains('\r') || input.contains('\0') || validUtf8(std::string(input)) != input)
    return true;
  const auto parts = splitAt(input, '\n');
  require(kube::parseYaml(joinWith({parts.begin(), parts.end()}, "\r\n")) == *document);
  return true;
}

const Target kYaml("yaml", checkYaml, kYamlSeeds);

struct OwnFolder {
  OwnFolder() {
    require(::mkdtemp(path.data()) != nullptr);
    std::ofstream(path + "/token") << "secret\n";
  }
  ~OwnFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path = std::filesystem::temp_directory_path() / "postern-fuzz-XXXXXX";
};

// Gives its path. A file named "token" lies beside it.
std::string savedAsFile(std::string_view text) {
  static const OwnFolder kFolder;
  std::string path = kFolder.path + "/config";
  std::filesystem::remove(path);  // Some file systems flush a file that is overwritten.
  std::ofstream(path) << text;
  return path;
}

bool namesOtherFiles(json::Value document) {
  bool found = false;
  for (const char* pattern :
       {"/clusters/*/cluster/certificate-authority", "/users/*/user/tokenFile",
        "/users/*/user/client-certificate", "/users/*/user/client-key"}) {
    json::forEach(document, pattern, [&](json::Value& name) { found |= name != "token"; });
  }
  return found;
}

// It runs no plugin, and reads no file outside its own folder.
bool checkKubeconfig(std::string_view input) {
  const auto document = kube::parseYaml(input);
  if (!document || namesOtherFiles(*document)) return false;
  const auto config = kube::Kubeconfig::load(savedAsFile(input), "", kube::Plugins::Refused);
  if (!accepted(config)) return false;
  require(config->server.secure && http::isSafeHeaderValue(config->token));
  return true;
}

const Target kKubeconfig("kubeconfig", checkKubeconfig, {R"({"current-context": "a",
  "contexts": [{"name": "a", "context": {"cluster": "b", "user": "c"}}],
  "clusters": [{"name": "b", "cluster": {"server": "https://b.example", "tls-server-name": "d",
    "proxy-url": "http://e.example", "certificate-authority-data": ""}}],
  "users": [{"name": "c", "user": {"tokenFile": "token", "token": "f", "client-key-data": "",
    "client-certificate-data": "", "exec": {}}}]})"});

// The first line is every variable's value, and the rest is the file.
bool checkSettings(std::string_view input) {
  using enum cli::Option::Kind;
  static const std::vector<cli::Option> kOptions{
      {"data-dir"}, {"threads"}, {"tls-san", "", "", List}, {"kubeadm", "", "", Switch}};
  const auto parts = cut(input, "\n");
  if (!parts) return false;
  const std::string variable(parts->first);
  cli::Settings flags;
  flags.set("config", {savedAsFile(parts->second)});
  flags.set("threads", {"2"});
  const auto settings = cli::completeSettings(
      flags, kOptions, [] { return std::set<std::string>{"token"}; },
      [&](std::string_view name) { return name == "HOME" ? "/home" : variable.c_str(); });
  if (!accepted(settings)) return false;
  require(settings->text("threads") == "2" && !settings->given("token"));
  const bool hasVariables = !trim(variable.c_str()).empty();
  for (const auto& [name, origin] : settings->origins)
    require(name == "threads" || origin.starts_with(hasVariables ? "variable " : "file "));
  require(!settings->text("data-dir").starts_with("~/"));
  require(!settings->given("kubeadm") || settings->on("kubeadm") ||
          settings->text("kubeadm") == "false");
  for (const std::string& name : settings->list("tls-san"))
    require(!name.empty() && !name.contains(',') && trim(name) == name);
  return true;
}

const Target kSettings(
    "settings", checkSettings,
    {"\ndata-dir: ~/a\nthreads: 4\ntls-san: [b, 'c, d']\nkubeadm: Yes\ntoken: e\n",
     " off\r\ntls-san:\r\n- a\r\n"});

bool checkProfile(std::string_view input) {
  const auto profile = approval::Profile::from(jsonIn(input));
  if (!accepted(profile)) return false;
  require(profile->timeout > 0s && !profile->approval.taints.empty());
  std::ignore = profile->approvalLabelsOf("node");
  std::ignore = profile->workloadLabelsOf("pod");
  return true;
}

const Target kProfile("profile", checkProfile, {R"({"timeout": "5m",
  "approval": {"labels": {"a.node-restriction.kubernetes.io/b": "{node}"}, "taints": ["c:NoSchedule"]},
  "controller": {"labels": {"node-restriction.kubernetes.io/d": "e"}, "exactlyOne": "false"},
  "eligibility": {"architecture": "any", "version": "supported"},
  "workload": {"namespace": "f", "labels": {"g": "{probe}"}, "port": "80", "isolated": "false"},
  "policies": {"egress": "f/h"},
  "host": {"activeServices": ["i"], "links": {"/j": "/k"},
    "firewall": {"action": "install", "podRanges": ["10.42.0.0/16"], "peerTcpPorts": ["1"]}},
  "probes": {"image": "l", "open": ["f/m:80"], "closed": ["192.0.2.1:1"], "closedNodePorts": ["f/m"],
    "gate": "192.0.2.1:1", "wait": "1m", "unproved": "fail", "limits": {"cpu": "1"}}})"});

bool checkAuditPolicy(std::string_view input) {
  const auto policy = gateway::audit::Policy::parse(jsonIn(input));
  if (!accepted(policy)) return false;
  for (const char* path : {"/api/v1/namespaces/a/pods/b/log", "/healthz"}) {
    const auto info = kube::RequestInfo::parse("GET", path).value();
    const auto level = policy->coverageOf({.name = "u", .groups = {"g"}}, info).level;
    require(level == gateway::audit::Level::None ||
            std::ranges::any_of(policy->rules,
                                [&](const auto& rule) { return rule.coverage.level == level; }));
  }
  return true;
}

const Target kAuditPolicy("audit-policy", checkAuditPolicy, {R"({"apiVersion": "audit.k8s.io/v1",
  "kind": "Policy", "omitStages": ["Panic"], "omitManagedFields": "true", "rules": [
    {"level": "Request", "users": ["u"], "userGroups": ["g"], "verbs": ["get"], "namespaces": ["a"],
     "resources": [{"group": "", "resources": ["*/log", "pods/*"], "resourceNames": ["b"]}]},
    {"level": "Metadata", "nonResourceURLs": ["/health*"]}]})"});

bool checkFirewallRules(std::string_view input) {
  const auto rules = host::FirewallRules::from(jsonIn(input));
  if (!accepted(rules)) return false;
  const auto again = host::FirewallRules::from(reread(rules->toJson())).value();
  require(host::rulesetFor(again) == host::rulesetFor(*rules));
  for (const Cidr& one : rules->podRanges) {
    for (const Cidr& other : rules->podRanges)
      require(&one == &other || !one.contains(other.network()));
  }
  return true;
}

const Target kFirewallRules("firewall-rules", checkFirewallRules, {R"({"peers": ["192.0.2.1"],
  "controllers": ["fd00::1"], "podRanges": ["10.42.0.0/16", "10.42.1.0/24", "fd01::/64"],
  "closedToPods": ["192.0.2.0/24"], "dnsServers": ["192.0.2.53"], "trustedPods": ["10.42.0.9"],
  "trustedTcpPorts": [443], "peerUdpPorts": ["8472"], "closedTcpPorts": [1, 2]})"});

bool checkFlagValues(std::string_view input) {
  const std::string text(input);
  const auto allowed = agent::parseAllowed(text);
  if (accepted(allowed)) require(agent::parseAllowed(allowed->text()) == *allowed);
  const auto target = probe::Target::parse(text);
  if (accepted(target)) require(probe::Target::parse(target->text()).value().ip == target->ip);
  const auto labels = kube::LabelsAndTaints::parse({text}, {});
  const auto taints = kube::LabelsAndTaints::parse({}, {text});
  for (const auto& labelsAndTaints : {labels, taints}) {
    if (accepted(labelsAndTaints))
      require(kube::LabelsAndTaints::fromJson(reread(labelsAndTaints->toJson())) ==
              *labelsAndTaints);
  }
  return accepted(tenant::parseRangeAndPort(text)) || allowed || labels || taints;
}

const Target kFlagValues("flag-values", checkFlagValues,
                         {"80", "[fd00::1]:80", "10.0.0.0/8:443", "a.example/b=c",
                          "a=b:NoExecute"});

}  // namespace
}  // namespace postern::fuzz
