#include "nodes/approval/host/firewall.h"

#include <sys/stat.h>

#include <array>
#include <filesystem>

#include "base/file.h"
#include "base/text.h"
#include "nodes/approval/host/machine.h"
#include "nodes/approval/host/management_access.h"
#include "nodes/approval/host/nftables.h"
#include "nodes/approval/host/program.h"
#include "nodes/approval/host/ruleset.h"

namespace postern::host {
namespace {

constexpr std::string_view kFirewallFolder = "/etc/postern";
constexpr std::string_view kRulesPath = "/etc/postern/firewall.json";
constexpr const char* kUnit = "postern-firewall.service";
constexpr const char* kUnitPath = "/etc/systemd/system/postern-firewall.service";
// What `systemctl enable` would make.
constexpr std::string_view kUnitLinkPath =
    "/etc/systemd/system/multi-user.target.wants/postern-firewall.service";
constexpr std::string_view kDropInPath = "/etc/systemd/system/nftables.service.d/postern.conf";
constexpr std::array<std::string_view, 5> kFirewallFiles{kDropInPath, kUnitLinkPath, kUnitPath,
                                                         kRulesetPath, kRulesPath};

bool systemdRuns() { return pathExists("/run/systemd/system"); }

// Unlike a data directory, these are for anyone to read.
Result<> makePublicFolders(const std::string& path) {
  std::error_code problem;
  std::filesystem::create_directories(path, problem);
  if (!problem) return {};
  return fail(Fault::Internal, "cannot make the folder {}: {}", path,
              describeErrno(problem.value()));
}

Result<> writePublicFile(const std::string& path, std::string_view text) {
  TRY(makePublicFolders(parentOf(path)));
  TRY(writeFile(path, text));
  ::chmod(path.c_str(), 0644);
  return {};
}

// Changes to files, which are taken back unless they are kept.
class FileChanges {
 public:
  FileChanges() = default;
  FileChanges(const FileChanges&) = delete;
  FileChanges& operator=(const FileChanges&) = delete;
  ~FileChanges() {
    for (const auto& [path, text] : before_) {
      if (!text || !writePublicFile(path, *text)) ::unlink(path.c_str());
    }
  }

  Result<> write(const std::string& path, std::string_view text) {
    Result<std::string> old = readFile(path);
    if (old && *old == text) return {};
    TRY(writePublicFile(path, text));
    before_.emplace_back(path, std::move(old));
    return {};
  }

  Result<> link(const std::string& path, const char* target) {
    if (isSymlink(path)) return {};
    TRY(makePublicFolders(parentOf(path)));
    if (::symlink(target, path.c_str()) != 0) {
      return fail(Fault::Internal, "cannot make the link {}: {}", path, describeErrno(errno));
    }
    before_.emplace_back(path, std::unexpected(Error{Fault::NotFound}));
    return {};
  }

  // Whether there were any.
  bool keep() { return !std::exchange(before_, {}).empty(); }

 private:
  std::vector<std::pair<std::string, Result<std::string>>> before_;
};

// Whether the table had to be replaced.
Result<bool> loadUnlessLoaded(const std::string& ruleset) {
  TRY_ASSIGN(const std::string wanted, nftables::listingAfter(ruleset));
  TRY_ASSIGN(const std::string loaded, nftables::listing());
  if (loaded == wanted) return false;
  TRY(nftables::apply(ruleset));
  return true;
}

// This also has systemd read the drop-in.
Result<> startUnit() {
  if (checkService(kUnit, true)) return {};
  TRY(outputOf({"systemctl", "daemon-reload"}));
  TRY(outputOf({"systemctl", "start", "--", kUnit}));
  return {};
}

std::string firstDifference(std::string_view loaded, std::string_view wanted) {
  const auto ours = splitList(wanted, '\n');
  const auto theirs = splitList(loaded, '\n');
  const auto [expected, found] = std::ranges::mismatch(ours, theirs);
  return fmt::format(R"(it has "{}" where "{}" should be)",
                     printable(found != theirs.end() ? *found : "", 120),
                     printable(expected != ours.end() ? *expected : "", 120));
}

}  // namespace

bool Firewall::mayBeInstalled() const { return !checkAbsent(absolutePath(at(kRulesPath))); }

Result<FirewallRules> Firewall::installedRules() const {
  if (!mayBeInstalled()) return FirewallRules();
  TRY_ASSIGN(const std::string text, readFile(at(kRulesPath)));
  const auto document = json::parse(text);
  auto rules = document ? FirewallRules::from(*document) : fail(document.error());
  if (rules) return rules;
  return rules.error().within("{} is damaged; delete it, and give all the rules", at(kRulesPath));
}

Result<FirewallRules> Firewall::vettedRules(const Change& change) const {
  TRY_ASSIGN(const FirewallRules installed, installedRules());
  TRY_ASSIGN(FirewallRules rules, change(installed));
  const ManagementAccess management = ManagementAccess::of(options_.root);
  TRY(management.checkSshStaysOpen(rules, installed));
  TRY(checkNodesAreNoPods(rules, installed));
  if (!options_.mayCloseServerPort) TRY(management.checkServerStaysOpen(rules, installed));
  return rules;
}

Result<std::string> Firewall::preview(const Change& change) const {
  TRY_ASSIGN(const FirewallRules rules, vettedRules(change));
  return fmt::format("# {}\n{}\n# {}\n{}\n# {}\n{}", at(kRulesetPath), rulesetFor(rules),
                     at(kUnitPath), firewallUnit(), at(kDropInPath), nftablesDropIn());
}

Result<std::string> Firewall::previewRemoval() const {
  std::string text(isLive() ? kTableRemoval : "");
  for (const std::string_view path : kFirewallFiles) {
    if (pathExists(at(path))) text += fmt::format("# delete {}\n", at(path));
  }
  return text;
}

Result<std::string> Firewall::install(const Change& change) const {
  // Rules that are refused leave not even a folder.
  if (!pathExists(at(kFirewallFolder))) TRY(vettedRules(change));
  TRY(makePublicFolders(at(kFirewallFolder)));
  TRY_ASSIGN(const Descriptor lock, lockFolder(at(kFirewallFolder), /*wait=*/true));
  TRY_ASSIGN(const FirewallRules rules, vettedRules(change));
  const std::string ruleset = rulesetFor(rules);

  FileChanges files;
  TRY(files.write(at(kRulesetPath), ruleset));
  TRY(files.write(at(kRulesPath), json::serialize(rules.toJson()) + "\n"));
  TRY(files.write(at(kUnitPath), firewallUnit()));
  TRY(files.write(at(kDropInPath), nftablesDropIn()));
  TRY(files.link(at(kUnitLinkPath), kUnitPath));
  if (!isLive()) return files.keep() ? "wrote the firewall's files" : "the firewall is unchanged";

  TRY_ASSIGN(const bool loaded, loadUnlessLoaded(ruleset));
  const std::string done =
      files.keep() || loaded ? "installed the firewall" : "the firewall is unchanged";
  if (!systemdRuns()) {
    return fmt::format("{}; systemd is not running, so have each boot run `nft -f {}`", done,
                       kRulesetPath);
  }
  const Result<> started = startUnit();
  return started ? done
                 : fmt::format("{}; its unit is enabled, but did not start: {}", done,
                               started.error().message);
}

Result<std::string> Firewall::require(const Change& change) const {
  TRY_ASSIGN(FirewallRules installed, installedRules());
  TRY_ASSIGN(const FirewallRules rules, change(std::move(installed)));
  TRY_ASSIGN(const std::string loaded, nftables::listing());
  if (loaded.empty()) {
    return fail(Fault::NotFound, "the firewall is not loaded; run `postern node firewall` there");
  }
  TRY_ASSIGN(const std::string wanted, nftables::listingAfter(rulesetFor(rules)));
  if (loaded != wanted) {
    return fail(Fault::Invalid, "the loaded firewall is not what the rules give: {}",
                firstDifference(loaded, wanted));
  }
  for (const std::string_view file : kFirewallFiles) {
    if (!pathExists(at(file)))
      return fail(Fault::NotFound, "the firewall will not last: {} is missing", file);
  }
  return "the loaded firewall is what the rules give";
}

Result<std::string> Firewall::remove() const {
  const auto lock = lockFolder(at(kFirewallFolder), /*wait=*/true);
  if (!lock && lock.error().fault != Fault::NotFound) return fail(lock.error());
  bool found = false;
  if (isLive()) {
    TRY_ASSIGN(const std::string loaded, nftables::listing());
    TRY(nftables::apply(kTableRemoval));
    found = !loaded.empty();
  }
  const bool tellsSystemd = isLive() && systemdRuns() && pathExists(kUnitPath);
  for (const std::string_view file : kFirewallFiles) {
    const std::string path = at(file);
    if (::unlink(path.c_str()) == 0) {
      found = true;
    } else if (errno != ENOENT) {
      return fail(Fault::Internal, "cannot delete {}: {}", path, describeErrno(errno));
    }
  }
  if (tellsSystemd) {
    if (checkService(kUnit, true)) TRY(outputOf({"systemctl", "stop", "--", kUnit}));
    TRY(outputOf({"systemctl", "daemon-reload"}));
  }
  return found ? "removed the firewall" : "there is no firewall to remove";
}

}  // namespace postern::host
