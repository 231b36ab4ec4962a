#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "cli/report.h"

// The rows of `node list`.
namespace postern::cli {

// "connected", "detached" or "disconnected", or empty if it needs no tunnel.
std::string tunnelStateOf(const json::Value& node);
std::string roundTripOf(const json::Value& node);
std::string countAt(const json::Value& node, std::string_view pointer);
// Whether those that wait for the name would take it from another machine.
bool isHeld(const json::Value& node);

// Scripts count on their order, so new ones go last.
std::vector<std::string> nodeColumns();
// One for the node, and one for each machine that waits for its name.
void addNodeRows(Table& rows, const json::Value& node);
void addKonnectivityRow(Table& rows, const json::Value& agent);

}  // namespace postern::cli
