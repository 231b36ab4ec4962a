#include "cli/report.h"

namespace postern::cli {
namespace {

Table routeTable(const json::Value& route) {
  return {{"ACTION", "NODE", "ADDRESS", "REASON"},
          {json::text(route, "/action"), json::text(route, "/node"), json::text(route, "/address"),
           json::text(route, "/reason")}};
}

}  // namespace

Command routeCommand() {
  return reportCommand("route", "Say where HOST:PORT would be dialled, and why, without dialling",
                       {"target"}, "GET", "/postern/v1/routes/{}", routeTable);
}

}  // namespace postern::cli
