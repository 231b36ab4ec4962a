#include "cli/report.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/text.h"
#include "cli/admin_client.h"

namespace postern::cli {

std::string renderTable(const Table& rows) {
  const auto shown = [](const std::string& cell) { return cell.empty() ? "-" : printable(cell); };
  std::vector<size_t> widths;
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

Command reportCommand(std::string name, std::string summary, std::vector<std::string> arguments,
                      const std::string& method, const std::string& path,
                      const std::function<Table(const json::Value&)>& tabulate) {
  std::vector<Option> options = AdminClient::options();
  options.push_back({"output", "table or json", "table", Option::Kind::Text, "-o"});
  auto run = [=](const Settings& settings) -> Result<> {
    TRY_ASSIGN(const std::string output, settings.oneOf("output", {"table", "json"}));
    const std::string argument =
        arguments.empty() ? "" : lowerCase(settings.text(arguments.front()));
    TRY_ASSIGN(const json::Value reply,
               AdminClient::callOnce(settings, method,
                                     fmt::format(fmt::runtime(path), percentEncode(argument))));
    return print(output == "json" ? json::serialize(reply) + "\n" : renderTable(tabulate(reply)));
  };
  return {std::move(name), std::move(summary), std::move(arguments), std::move(options),
          std::move(run)};
}

}  // namespace postern::cli
