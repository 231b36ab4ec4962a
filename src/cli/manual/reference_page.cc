#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <string_view>
#include <utility>

#include "base/text.h"
#include "cli/manual/manual.h"

namespace postern::manual {
namespace {

constexpr std::string_view kIntroduction = R"(# Commands

<!-- `make docs` writes this page, from the program's table of commands. -->

`postern COMMAND --help` says the same as this page. Each option can also be
[a variable, or a key in a file](configuration.md). A LIST may be repeated, or have commas.

Every command takes these:
)";

using Flags = std::vector<Flag>;

// What stands between backticks is code already.
std::string markdownText(std::string_view text) {
  std::string escaped;
  bool isCode = false;
  for (const char c : text) {
    isCode = isCode != (c == '`');
    if (c == '|' || (!isCode && (c == '*' || c == '<' || c == '['))) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string tableOf(const Flags& flags) {
  const std::string& subject = flags.front().subject;
  std::string table = fmt::format("\n| {} | Meaning | Default |\n|---|---|---|\n",
                                  subject.empty() ? "Option" : subject);
  for (const Flag& flag : flags) {
    table += fmt::format("| {}`--{}{}` | {} | {} |\n",
                         flag.shortName.empty() ? "" : "`" + flag.shortName + "`, ", flag.name,
                         flag.value.empty() ? "" : " " + flag.value, markdownText(flag.help),
                         flag.fallback.empty() ? "" : "`" + flag.fallback + "`");
  }
  return table;
}

Flags flagsOfAll(const std::vector<Entry>& entries) {
  Flags common = entries.front().flags;
  for (const Entry& entry : entries) {
    std::erase_if(common,
                  [&](const Flag& flag) { return std::ranges::count(entry.flags, flag) == 0; });
  }
  return common;
}

std::vector<Flags> groupsOf(const Entry& entry, const Flags& leftOut) {
  std::vector<Flags> groups;
  for (const Flag& flag : entry.flags) {
    if (std::ranges::count(leftOut, flag) > 0) continue;
    const auto group = std::ranges::find_if(
        groups, [&](const Flags& flags) { return flags.front().subject == flag.subject; });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(flag);
  }
  return groups;
}

// Many commands share a subject's options, which are listed only under the first.
class Sections {
 public:
  explicit Sections(Flags common) : common_(std::move(common)) {}

  std::string write(const Entry& entry) {
    const std::string anchor = boost::replace_all_copy(entry.name, " ", "-");
    std::string tables;
    std::vector<std::string> shared;
    for (Flags& group : groupsOf(entry, common_)) {
      const std::string& subject = group.front().subject;
      const auto earlier = std::ranges::find(listed_, group, &Listed::group);
      if (earlier != listed_.end() && !subject.empty()) {
        shared.push_back(fmt::format("[{}](#{})", subject, earlier->anchor));
        continue;
      }
      tables += tableOf(group);
      listed_.push_back({std::move(group), anchor});
    }
    std::string usage = "postern " + entry.name;
    for (const std::string& argument : entry.arguments)
      usage += " " + boost::to_upper_copy(argument);
    std::string section =
        fmt::format("\n## {}\n\n`{}`: {}.\n", entry.name, usage, markdownText(entry.summary));
    if (!shared.empty()) section += "It takes the options under " + joinWith(shared, ", ") + ".\n";
    return section + tables;
  }

 private:
  struct Listed {
    Flags group;
    std::string anchor;
  };

  Flags common_;
  std::vector<Listed> listed_;
};

}  // namespace

std::string referencePage(const std::vector<Entry>& entries) {
  const Flags common = flagsOfAll(entries);
  std::string page = std::string(kIntroduction) + tableOf(common);
  Sections sections(common);
  for (const Entry& entry : entries) page += sections.write(entry);
  return page;
}

}  // namespace postern::manual
