#include <optional>
#include <string_view>

#include "cli/manual/manual.h"

// Each script hands the command line to the program, whose answer cli/completion.h describes.
namespace postern::manual {
namespace {

// Bash's own words are also split at = and :, so this reads the line.
constexpr std::string_view kBashScript =
    R"sh(# Completion for postern, from `postern completion bash`.
_postern() {
  local line=${COMP_LINE:0:COMP_POINT} words reply
  read -a words <<<"${line//[\"\']/}"
  [[ $line == *[[:space:]] ]] && words+=('')
  mapfile -t reply < <("${1/#\~/$HOME}" __complete "${words[@]:1}" </dev/null 2>/dev/null)
  COMPREPLY=()
  # With no reply, the shell offers the names of files.
  [[ ${reply[0]-files} == files ]] && return
  compopt +o default 2>/dev/null
  [[ ${reply[0]} == stems ]] && compopt -o nospace 2>/dev/null
  reply=("${reply[@]:1}")
  [[ ${words[-1]} == *:* ]] || COMPREPLY=("${reply[@]%%$'\t'*}")
}
complete -o default -F _postern postern
)sh";

constexpr std::string_view kZshScript = R"sh(#compdef postern
# Completion for postern, from `postern completion zsh`.
_postern() {
  local -a answer offers suffix
  answer=(${(f)"$(${(Q)~words[1]} __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" </dev/null 2>/dev/null)"})
  if [[ ${answer[1]:-files} == files ]]; then
    compset -P '--[^=]#='
    _files
    return
  fi
  [[ $answer[1] == stems ]] && suffix=(-S '')
  offers=(${${answer[2,-1]//:/\\:}/$'\t'/:})
  _describe postern offers "${suffix[@]}"
}
if [[ $funcstack[1] == _postern ]]; then
  _postern "$@"
else
  compdef _postern postern
fi
)sh";

constexpr std::string_view kFishScript =
    R"sh(# Completion for postern, from `postern completion fish`.
function __postern_complete
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    set -l program (string replace -r '^~' $HOME -- $words[1])
    command -q $program; or return
    set -l answer ($program __complete $words[2..] "$word" </dev/null 2>/dev/null)
    if test "$answer[1]" = files
        set -l flag (string match -r -- '^--[^=]*=' "$word")
        set -l path (string replace -r -- '^--[^=]*=' '' "$word")
        string join \n -- "$flag"(__fish_complete_path "$path")
    else
        string join \n -- $answer[2..]
    end
end
complete -c postern -f -a '(__postern_complete)'
)sh";

}  // namespace

std::optional<std::string_view> completionScript(std::string_view shell) {
  if (shell == "bash") return kBashScript;
  if (shell == "zsh") return kZshScript;
  if (shell == "fish") return kFishScript;
  return std::nullopt;
}

}  // namespace postern::manual
