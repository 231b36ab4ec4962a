#include "cli/completion.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "base/text.h"
#include "cli/admin_client.h"
#include "cli/settings_loader.h"
#include "kube/postern_nodes.h"

namespace postern::cli {
namespace {

constexpr unsigned kSecondsForNames = 2;

using Offers = std::map<std::string, std::string>;  // With their meanings.

Result<> printOffers(const Offers& offers, std::string_view typed) {
  std::string lines;
  for (const auto& [word, meaning] : offers) {
    if (word.starts_with(typed))
      lines += fmt::format("{}{}{}\n", word, meaning.empty() ? "" : "\t", meaning);
  }
  return print(lines);
}

// `begun` is empty, or ends with a space.
Offers commandsAfter(const std::vector<Command>& commands, const std::string& begun) {
  Offers offers;
  for (const Command& command : commands) {
    if (!command.name.starts_with(begun)) continue;
    const std::string rest = command.name.substr(begun.size());
    const auto nested = cut(rest, " ");
    offers.emplace(nested ? nested->first : std::string_view(rest), nested ? "" : command.summary);
    offers.emplace("--help", "");
  }
  if (begun.empty()) offers.emplace("--version", "");
  return offers;
}

// What stands between a command's name and the last word.
struct TypedSoFar {
  TypedSoFar(const Command& command, std::span<const std::string> words) {
    for (const std::string& word : words) {
      if (!awaitsValue.empty()) {
        flags.set(std::exchange(awaitsValue, ""), {word});
      } else if (!word.starts_with('-')) {
        ++arguments;
      } else if (const auto given = cut(word, "="); given && word.starts_with("--")) {
        flags.set(std::string(given->first.substr(2)), {std::string(given->second)});
      } else {
        const auto option = std::ranges::find_if(command.options, [&](const Option& one) {
          return word == "--" + one.name || word == one.shortName;
        });
        if (option != command.options.end() && option->kind != Option::Kind::Switch)
          awaitsValue = option->name;
      }
    }
  }

  Settings flags;
  size_t arguments = 0;
  std::string awaitsValue;
};

Result<Offers> nodeNames(const std::vector<Command>& commands, const Command& command,
                         Settings flags, std::string_view suffix) {
  // No timer of a loop's could end a kubeconfig's plugin, or a look-up of a name.
  std::signal(SIGALRM, [](int /*signal*/) { ::_exit(0); });
  ::alarm(kSecondsForNames);
  TRY_ASSIGN(const Settings settings, completeSettings(
                                          std::move(flags), command.options,
                                          [&] { return optionNamesOf(commands); }, std::getenv));
  TRY_ASSIGN(const json::Value list,
             AdminClient::callOnce(settings, {.make = kube::listPosternNodes}));
  ::alarm(0);
  Offers offers;
  for (const json::Value& node : json::items(list, "/items")) {
    // The shell puts it on the command line.
    if (const std::string name = json::text(node, "/name"); isDnsName(name))
      offers.emplace(name + std::string(suffix), "");
  }
  return offers;
}

Result<> completeWithin(const std::vector<Command>& commands, const Command& command,
                        TypedSoFar typed, const std::string& last) {
  if (!typed.awaitsValue.empty() || (last.starts_with('-') && last.contains('=')))
    return print("files\n");
  const bool isArgument = !last.starts_with('-') && typed.arguments < command.arguments.size();
  const std::string argument = isArgument ? command.arguments[typed.arguments] : "";
  const bool isTarget = argument == "target";
  TRY(print(isTarget ? "stems\n" : "words\n"));
  if (isTarget || argument == "[node]" ||
      (argument == "name" && command.name.starts_with("node "))) {
    const auto names = nodeNames(commands, command, std::move(typed.flags), isTarget ? ":" : "");
    return printOffers(names.value_or(Offers()), last);
  }
  if (argument == "SHELL") return printOffers({{"bash", ""}, {"fish", ""}, {"zsh", ""}}, last);
  if (isArgument) return {};
  Offers offers{{"--help", ""}};
  for (const Option& option : command.options) offers.emplace("--" + option.name, option.help);
  return printOffers(offers, last);
}

}  // namespace

Result<> printCompletions(const std::vector<Command>& commands, std::vector<std::string> words) {
  if (words.empty()) words.emplace_back();
  const std::string last = words.back();
  std::span<const std::string> before(words.data(), words.size() - 1);
  if (before.size() >= 2 && before[0] == "config" && before[1] == "show")
    before = before.subspan(2);
  std::string begun;
  for (size_t i = 0; i < before.size(); ++i) {
    const auto command = std::ranges::find(commands, begun + before[i], &Command::name);
    if (command != commands.end())
      return completeWithin(commands, *command, {*command, before.subspan(i + 1)}, last);
    begun += before[i] + " ";
  }
  TRY(print("words\n"));
  return printOffers(commandsAfter(commands, begun), last);
}

}  // namespace postern::cli
