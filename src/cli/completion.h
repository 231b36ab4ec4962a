#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/command.h"

namespace postern::cli {

// The shells' scripts run `postern __complete WORD...`, with what has been typed so far.
constexpr std::string_view kCompleteCommand = "__complete";

// Prints what may stand for the last word. The first line is `files`, `words`, or `stems` for words
// that go on. Each other has a word, and perhaps a tab and its meaning.
Result<> printCompletions(const std::vector<Command>& commands, std::vector<std::string> words);

}  // namespace postern::cli
