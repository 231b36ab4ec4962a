#include "server/fleet_services.h"

#include <functional>
#include <optional>
#include <tuple>

#include "fleet/exchange.h"
#include "server/layout.h"

namespace postern::server {
namespace {

constexpr Duration kTimeForLastSave = 5s;

void observeTunnels(routing::DialDispatcher& dispatcher, const routing::TunnelObserver& observer) {
  const auto directory = dispatcher.sharedDirectory().write();
  directory->agents.onEvent = directory->ssh.onEvent = observer;
}

std::optional<kube::Api> apiOfLinkedServer(const peers::Mesh& mesh, const std::string& server) {
  const auto link = mesh.links().find(HostPort::parse(server).value_or(HostPort()));
  if (link == mesh.links().end() || !link->second.isUp()) return std::nullopt;
  return link->second.api();
}

}  // namespace

FleetServices::FleetServices(const std::string& dataDir, routing::DialDispatcher& dispatcher,
                             peers::Mesh& mesh)
    : dispatcher_(dispatcher),
      mesh_(mesh),
      histories_(
          {fleet::CommonText(mesh.own().address.text()), fleet::Instant(mesh.own().started * 1ms)}),
      file_(Layout(dataDir).histories(), histories_),
      relayedHealth_(std::bind_front(apiOfLinkedServer, std::cref(mesh))) {
  observeTunnels(dispatcher_, std::bind_front(&fleet::Histories::note, &histories_));
}

FleetServices::~FleetServices() {
  observeTunnels(dispatcher_, [](const std::string&, const routing::TunnelEvent&) {});
}

Task<> FleetServices::start() {
  co_await file_.load();
  background_.spawnEssential("saves the nodes' histories", file_.keepSaving());
  background_.spawnEssential("notes that this server runs", keepBeating());
  background_.spawnEssential("follows the other servers' histories",
                             fleet::followOtherServers(histories_, mesh_));
}

Task<> FleetServices::stop() {
  background_.cancelAll();
  std::ignore = co_await withTimeout(kTimeForLastSave, "it", file_.save());
}

Task<> FleetServices::keepBeating() {
  const auto isKnown = [this](const std::string& node) {
    const routing::RoutingTable& table = dispatcher_.table();
    return table.recordOf(node) || table.hasNode(node) || table.isOverSsh(node);
  };
  for (;; co_await sleepFor(fleet::Histories::kHeartbeat)) {
    histories_.beat();
    if (dispatcher_.checkReady()) histories_.sweep(isKnown);
  }
}

}  // namespace postern::server
