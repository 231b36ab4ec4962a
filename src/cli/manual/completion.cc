#include <map>
#include <set>
#include <string_view>

#include "base/text.h"
#include "cli/manual/manual.h"

namespace postern::manual {
namespace {

constexpr std::string_view kBeforeCases =
    R"(# Completion for postern, from `postern completion bash`.
_postern() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} words='' valued=''
  case "${COMP_WORDS[*]:1:COMP_CWORD-1} " in
)";

constexpr std::string_view kAfterCases = R"(  esac
  COMPREPLY=()
  # With no reply, the shell offers the names of files.
  [[ $before == = || " $valued " == *" $before "* ]] && return
  mapfile -t COMPREPLY < <(compgen -W "$words --help" -- "$word")
}
complete -o default -F _postern postern
)";

std::string caseOf(const Entry& entry) {
  std::vector<std::string> words;
  std::vector<std::string> valued;
  for (const Flag& flag : entry.flags) {
    words.push_back("--" + flag.name);
    if (flag.value.empty()) continue;
    valued.push_back(words.back());
    if (!flag.shortName.empty()) valued.push_back(flag.shortName);
  }
  return "    '" + entry.name + " '*) words='" + joinWith(words, " ") + "' valued='" +
         joinWith(valued, " ") + "' ;;\n";
}

}  // namespace

std::string bashCompletion(const std::vector<Entry>& entries) {
  std::string script(kBeforeCases);
  std::map<std::string, std::set<std::string>> following{{"", {"--version"}}};
  for (const Entry& entry : entries) {
    script += caseOf(entry);
    const auto nested = cut(entry.name, " ");
    following[""].emplace(nested ? nested->first : std::string_view(entry.name));
    if (nested) following[std::string(nested->first)].emplace(nested->second);
  }
  for (const auto& [group, names] : following) {
    const std::vector<std::string> words(names.begin(), names.end());
    script += "    '" + group + " ') words='" + joinWith(words, " ") + "' ;;\n";
  }
  return script.append(kAfterCases);
}

}  // namespace postern::manual
