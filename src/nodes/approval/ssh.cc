#include "nodes/approval/ssh.h"

#include <algorithm>

#include "base/text.h"

namespace postern::approval {
namespace {

// ssh puts a target's parts into the shell commands of its configuration, such as ProxyCommand.
bool isPlainTarget(std::string_view target) {
  const auto isPlain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("._-@:/[]").contains(c);
  };
  return !target.empty() && !target.starts_with('-') && std::ranges::all_of(target, isPlain);
}

std::string asShellWord(std::string_view text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return word + "'";
}

}  // namespace

Result<std::vector<std::string>> inspectOverSsh(const std::string& target,
                                                const std::vector<std::string>& options,
                                                const std::string& program) {
  if (!isPlainTarget(target)) {
    return fail(Fault::Invalid, "--ssh: \"{}\" is not [USER@]HOST or ssh://[USER@]HOST[:PORT]",
                printable(target, 80));
  }
  if (program.starts_with('-')) return fail(Fault::Invalid, "host.program must be a path");
  std::vector<std::string> command{"ssh", "-T"};
  // For each key, ssh takes the first.
  for (const std::string& option : options) command.insert(command.end(), {"-o", option});
  for (const char* option : {"BatchMode=yes", "StrictHostKeyChecking=yes", "ConnectTimeout=10",
                             "ServerAliveInterval=10", "ForwardAgent=no", "ForwardX11=no"}) {
    command.insert(command.end(), {"-o", option});
  }
  // sshd takes nothing but a shell's line. The checks themselves go by standard input.
  const std::string inspect = asShellWord(program) + " node inspect";
  command.insert(
      command.end(),
      {"--", target,
       fmt::format(R"sh(if [ "$(id -u)" = 0 ]; then exec {0}; else exec sudo -n {0}; fi)sh",
                   inspect)});
  return command;
}

}  // namespace postern::approval
