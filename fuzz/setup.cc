// What `postern join` reads: its own files, a resolver's, and the words of a server and a runtime.

#include <algorithm>

#include "base/text.h"
#include "cli/setup/facts.h"
#include "cli/setup/plan.h"
#include "cli/setup/stamp.h"
#include "cli/setup/texts.h"
#include "target.h"

namespace postern::fuzz {
namespace {

// The input is the user's agent.yaml. Whatever join adds to it, it takes out again.
bool checkStampedFile(std::string_view input) {
  const auto ours = setup::StampedFile::parse(setup::stamped(input));
  require(ours && ours->isIntact() && ours->body == input && ours->after.empty());
  if (const auto found = setup::StampedFile::parse(input)) {
    require(input.starts_with(found->before) && input.ends_with(found->after));
    return true;
  }
  setup::Machine machine;
  machine.files[setup::kAgentOptionsPath] = std::string(input);
  const setup::Plan plan = setup::planJoin({.server = "https://a", .node = "a"}, {}, machine);
  for (const setup::Change& change : plan.changes) {
    if (change.path != setup::kAgentOptionsPath) continue;
    const auto written = setup::StampedFile::parse(change.text);
    require(change.text.starts_with(input) && written && written->isIntact());
  }
  return plan.conflicts.empty();
}

bool checkResolvConf(std::string_view input) {
  require(setup::namesRemoteServer(fmt::format("{}\nnameserver 192.0.2.1", input)));
  return setup::namesRemoteServer(input);
}

// Nothing that a server or a runtime says starts a line of a unit.
bool checkSetupAnswers(std::string_view input) {
  require(std::ranges::none_of(setup::unitWord(input), [](char c) { return c >= 0 && c < ' '; }));
  const setup::Cluster cluster = setup::Cluster::from(jsonIn(input));
  require(isDnsName(cluster.domain));
  const setup::Runtime runtime = setup::Runtime::from("/a", input, input);
  const auto linesWith = [](const setup::Runtime& one) {
    const std::string text = setup::agentDropIn({}, {.hasPodNetwork = true}, {.runtime = one});
    return std::ranges::count(text, '\n');
  };
  require(linesWith(runtime) == linesWith({}));
  return !cluster.dnsAddresses.empty() || runtime.usesSystemdCgroups;
}

const Target kSetupReadings(
    "setup-readings", eachOf<checkStampedFile, checkResolvConf, checkSetupAnswers>,
    {"a: b\n" + setup::stamped("c: d\n") + "e: f\n", "allow: [\"127.0.0.1:22\"]\nnode-name: a",
     "# a\nnameserver\t192.0.2.1\n", R"({"ClusterDNSs": ["10.43.0.10"], "ClusterDomain": "a.b"})",
     R"({"containerd": {"defaultRuntimeName": "a", "runtimes": {"a": {"options":
       {"SystemdCgroup": true}}}}, "PluginConfDir": "/a b", "PluginDirs": ["/c"]})"});

}  // namespace
}  // namespace postern::fuzz
