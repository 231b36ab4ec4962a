#include "cli/confirm.h"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <string>

#include "base/file.h"
#include "base/text.h"

namespace postern::cli {

Option yesOption() { return {"yes", "Do not ask first", "", Option::Kind::Switch}; }

Result<> confirm(const Settings& settings, std::string_view stakes, std::string_view question) {
  TRY(writeAll(STDERR_FILENO, stakes));
  if (settings.on("yes")) return {};
  if (::isatty(STDIN_FILENO) != 1)
    return fail(Fault::Invalid, "there is no terminal to ask at; give --yes to go ahead");
  TRY(writeAll(STDERR_FILENO, fmt::format("{} [y/N] ", question)));
  std::array<char, 64> line{};
  const char* typed = std::fgets(line.data(), line.size(), stdin);
  const std::string answer = lowerCase(trim(typed != nullptr ? typed : ""));
  if (answer == "y" || answer == "yes") return {};
  return fail(Fault::Invalid, "cancelled; nothing was changed");
}

}  // namespace postern::cli
