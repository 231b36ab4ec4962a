#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json.h"
#include "cli/admin_client.h"
#include "cli/command.h"

namespace postern::cli {

using Table = std::vector<std::vector<std::string>>;

// Aligned columns, with "-" in empty cells and control characters escaped.
std::string renderTable(const Table& rows);
// For a table that goes on. `widths` are the columns' so far, and grow as needed.
std::string renderTable(const Table& rows, std::vector<size_t>& widths);

using Tabulate = std::function<Table(const json::Value&)>;

// A command that makes one call to the server, and prints the reply as a table or, with -o json,
// as it came. It gains the options for that.
Command reportCommand(Command command, std::function<Result<AdminCall>(const Settings&)> callFor,
                      Tabulate tabulate);
// The same for a reply that is more than one table.
Command textReportCommand(Command command,
                          std::function<Result<AdminCall>(const Settings&)> callFor,
                          std::function<std::string(const json::Value&)> toText);
// For a call with no body. Its argument, if it has one, takes the place of {} in the path.
Command reportCommand(std::string name, std::string summary, std::vector<std::string> arguments,
                      const std::string& method, const std::string& path, Tabulate tabulate);

}  // namespace postern::cli
