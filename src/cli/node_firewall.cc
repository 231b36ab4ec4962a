#include <unistd.h>

#include <algorithm>

#include "base/file.h"
#include "cli/command.h"
#include "nodes/approval/host/firewall.h"

namespace postern::cli {
namespace {

using host::FirewallRules;

Result<FirewallRules> firewallRulesFrom(const Settings& settings, FirewallRules installed) {
  FirewallRules rules = settings.on("update") ? std::move(installed) : FirewallRules();
  for (const FirewallRules::List& list : FirewallRules::lists()) {
    if (!settings.given(list.flag)) continue;
    TRY(settings.parsedList(list.flag, [&](const auto& texts) { return rules.set(list, texts); }));
  }
  return rules;
}

Result<host::Firewall> firewallFrom(const Settings& settings) {
  host::Firewall::Options options{.mayCloseServerPort = settings.on("close-server-port")};
  if (settings.given("root")) {
    // An unset variable in an image's script must not mean the machine that builds it.
    if (!pathExists(settings.text("root")) || absolutePath(settings.text("root")) == "/") {
      return fail(Fault::Invalid, "--root must be the folder of another system than this");
    }
    options.root = absolutePath(settings.text("root"));
  }
  return host::Firewall(std::move(options));
}

Result<> runFirewallCommand(const Settings& settings) {
  TRY_ASSIGN(const host::Firewall firewall, firewallFrom(settings));
  const auto change = std::bind_front(firewallRulesFrom, std::cref(settings));
  const bool removes = settings.on("remove");
  const auto isGiven = [&](const FirewallRules::List& list) { return settings.given(list.flag); };
  if (!removes && std::ranges::none_of(FirewallRules::lists(), isGiven)) {
    return fail(Fault::Invalid, "give the firewall's rules, or --remove; see --help");
  }
  if (!removes && settings.on("update") && !firewall.mayBeInstalled()) {
    return fail(Fault::NotFound, "there is no firewall to update; leave out --update");
  }
  if (settings.on("dry-run")) {
    TRY_ASSIGN(const std::string plan,
               removes ? firewall.previewRemoval() : firewall.preview(change));
    return print(plan);
  }
  if (!settings.given("root") && ::geteuid() != 0) {
    return fail(Fault::Forbidden, "the firewall needs root; --dry-run does not");
  }
  TRY_ASSIGN(const std::string done, removes ? firewall.remove() : firewall.install(change));
  return print(done + "\n");
}

}  // namespace

Command nodeFirewallCommand() {
  constexpr auto kSwitch = Option::Kind::Switch;
  std::vector<Option> options;
  for (const FirewallRules::List& list : FirewallRules::lists()) {
    options.push_back({list.flag, list.help, "", Option::Kind::List});
  }
  options.insert(
      options.end(),
      {{"close-server-port", "Go on though that closes this host's Postern server", "", kSwitch},
       {"update", "Keep the installed rules that are not given", "", kSwitch},
       {"remove", "Delete the table, its files and its unit", "", kSwitch},
       {"dry-run", "Print the ruleset and the unit, and change nothing", "", kSwitch},
       {"root", "An image's root folder: write the files there, and load nothing"}});
  return {"node firewall",
          "Install this host's firewall, for now and for each boot",
          {},
          std::move(options),
          runFirewallCommand};
}

}  // namespace postern::cli
