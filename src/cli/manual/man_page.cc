#include "cli/manual/manual.h"

#include <string_view>

namespace postern::manual {
namespace {

constexpr std::string_view kBeforeCommands = R"(.TH POSTERN 1 "" "Postern )" POSTERN_VERSION R"("
.SH NAME
postern \- reverse tunnel and API gateway for Kubernetes nodes behind NAT
.SH SYNOPSIS
.B postern
.I COMMAND
.RI [ OPTIONS ]
.br
.B postern
.BR \-\-help " | " \-\-version
.SH DESCRIPTION
A node's agent joins the server with a token, and holds a tunnel to it.
The API server and administrators then reach the node through that tunnel.
.PP
Each option is a flag, a variable and a key in the
.B \-\-config
file:
.BR \-\-tls\-san ", " POSTERN_TLS_SAN ", " tls\-san .
A flag beats a variable, which beats the file.
A LIST may be repeated, or have commas.
.SH COMMANDS
)";

constexpr std::string_view kAfterCommands = R"(.SH FILES
.TP
.IR /etc/postern/server.yaml ", " /etc/postern/agent.yaml
The options of
.BR postern\-server.service " and " postern\-agent.service .
.TP
.I /var/lib/postern
The data directory of root. Another user's is
.IR \(ti/.local/state/postern .
.SH EXIT STATUS
0 for success, 1 for a failure, and 2 for a misused command.
.SH SEE ALSO
The manual, in
.IR /usr/share/doc/postern .
)";

// It starts with a character of no width, so that no line of text is taken for a request.
std::string roffText(std::string_view text) {
  std::string escaped = "\\&";
  for (const char c : text) {
    if (c == '\\') {
      escaped += "\\e";
    } else if (c == '-') {
      escaped += "\\-";
    } else {
      escaped += c;
    }
  }
  return escaped;
}

std::string paragraphOn(const Flag& flag) {
  const std::string names = (flag.shortName.empty() ? "--" : flag.shortName + ", --") + flag.name;
  std::string text = ".TP\n\\fB" + roffText(names) + "\\fR";
  if (!flag.value.empty()) text += " \\fI" + flag.value + "\\fR";
  return text + "\n" +
         roffText(flag.fallback.empty() ? flag.help : flag.help + " (" + flag.fallback + ")") +
         "\n";
}

}  // namespace

std::string manPage(const std::vector<Entry>& entries) {
  std::string page(kBeforeCommands);
  for (const Entry& entry : entries) {
    page += ".SS " + roffText("postern " + entry.name);
    for (const std::string& argument : entry.arguments) page += " " + roffText(argument);
    page += "\n" + roffText(entry.summary) + ".\n";
    for (const Flag& flag : entry.flags) page += paragraphOn(flag);
  }
  return page.append(kAfterCommands);
}

}  // namespace postern::manual
