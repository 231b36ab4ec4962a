#include "cli/report.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/text.h"
#include "cli/admin_client.h"

namespace postern::cli {

std::string renderTable(const Table& rows) {
  std::vector<size_t> widths;
  return renderTable(rows, widths);
}

std::string renderTable(const Table& rows, std::vector<size_t>& widths) {
  const auto shown = [](const std::string& cell) { return cell.empty() ? "-" : printable(cell); };
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], shown(row[i]).size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i)
      text += fmt::format("{:{}}", shown(row[i]), widths[i] + 3);
    text += shown(row.back()) + "\n";
  }
  return text;
}

Command reportCommand(Command command, std::function<Result<AdminCall>(const Settings&)> callFor,
                      Tabulate tabulate) {
  return textReportCommand(std::move(command), std::move(callFor),
                           [tabulate = std::move(tabulate)](const json::Value& reply) {
                             return renderTable(tabulate(reply));
                           });
}

Command textReportCommand(Command command,
                          std::function<Result<AdminCall>(const Settings&)> callFor,
                          std::function<std::string(const json::Value&)> toText) {
  std::ranges::move(AdminClient::options(), std::back_inserter(command.options));
  command.options.push_back(outputOption());
  command.run = [=](const Settings& settings) -> Result<> {
    TRY_ASSIGN(const std::string output, settings.oneOf("output", {"table", "json"}));
    TRY_ASSIGN(const AdminCall call, callFor(settings));
    TRY_ASSIGN(const json::Value reply, AdminClient::callOnce(settings, call));
    return print(output == "json" ? json::serialize(reply) + "\n" : toText(reply));
  };
  return command;
}

Command reportCommand(std::string name, std::string summary, std::vector<std::string> arguments,
                      const std::string& method, const std::string& path, Tabulate tabulate) {
  const auto callFor = [=](const Settings& settings) {
    const std::string argument =
        arguments.empty() ? "" : lowerCase(settings.text(arguments.front()));
    return AdminCall{method, fmt::format(fmt::runtime(path), percentEncode(argument))};
  };
  return reportCommand({std::move(name), std::move(summary), std::move(arguments)}, callFor,
                       std::move(tabulate));
}

}  // namespace postern::cli
