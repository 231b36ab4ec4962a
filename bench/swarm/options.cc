#include "options.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/text.h"

namespace postern::swarm {
namespace {

Result<size_t> numberIn(Flags& flags, const std::string& name, uint32_t least) {
  const auto number = parseNumber<uint32_t>(flags[name]);
  if (number && *number >= least) return *number;
  return fail(Fault::Invalid, "--{} must be a number, at least {}", name, least);
}

Result<bool> isChosen(Flags& flags, const std::string& name, std::string_view choice) {
  if (flags[name].empty() || flags[name] == choice) return !flags[name].empty();
  return fail(Fault::Invalid, "--{} takes only {}", name, choice);
}

}  // namespace

Flags flagsIn(std::span<char*> words) {
  Flags flags;
  for (size_t i = 0; i + 1 < words.size(); i += 2) {
    const std::string_view flag = words[i];
    flags[std::string(flag.starts_with("--") ? flag.substr(2) : flag)] = words[i + 1];
  }
  return flags;
}

Result<Options> Options::from(Flags flags) {
  flags.insert({{"first", "0"}, {"at-once", "16"}});
  Options options{.tokenFile = flags["token-file"]};
  TRY_ASSIGN(options.server, Url::parse(flags["server"]));
  TRY_ASSIGN(options.count, numberIn(flags, "count", 0));
  TRY_ASSIGN(options.first, numberIn(flags, "first", 0));
  TRY_ASSIGN(options.atOnce, numberIn(flags, "at-once", 1));
  for (const std::string_view text : splitList(flags["stay"])) {
    TRY_ASSIGN(options.homes.emplace_back(), Url::parse(text));
  }
  TRY_ASSIGN(options.sharesJoins, isChosen(flags, "joins", "shared"));
  TRY_ASSIGN(options.watches, watchesNamed(splitList(flags["watch"])));
  TRY_ASSIGN(options.watchesOnChannel, isChosen(flags, "over", "channel"));
  if (!options.watches.empty() && options.homes.empty())
    return fail(Fault::Invalid, "--watch needs --stay");
  return options;
}

bool Options::watchesAs(Program program) const {
  return std::ranges::count(watches, program, &Watched::program) > 0;
}

}  // namespace postern::swarm
