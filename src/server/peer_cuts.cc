#include "server/peer_cuts.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>

#include "async/cross_loop.h"
#include "base/encoding.h"
#include "base/text.h"
#include "kube/status.h"
#include "net/http/query.h"

namespace postern::server {
namespace {

using gateway::pod_streams::CutLog;
using gateway::pod_streams::EgressDials;
using gateway::pod_streams::PeerCuts;

constexpr std::string_view kCutsPath = "/postern/v1/link/cuts";
// The end of a response waits for this.
constexpr Duration kTimeToTellCuts = 3s;

Task<Result<http::Response>> serveCuts(const EgressDials& dials, auth::Call& call) {
  const http::Query query(call.request.target);
  const auto seconds = parseNumber<uint32_t>(query.get("seconds").value_or("0"));
  if (!seconds) co_return fail(Fault::Invalid, "seconds must be a whole number");
  CO_TRY_ASSIGN(const json::Object cuts,
                dials.listCuts(query.get("node").value_or(""), Clock::now() - (*seconds * 1s)));
  co_return kube::jsonResponse(cuts);
}

Task<> addCutsOf(std::string server, kube::Api api, std::string target, PeerCuts& all) {
  const auto asked = Clock::now();
  const auto answer = co_await withTimeout(kTimeToTellCuts, "asking", api.get(std::move(target)));
  if (answer) {
    std::ranges::move(CutLog::decode(*answer, asked, Clock::now()), std::back_inserter(all.cuts));
  } else if (answer.error().fault != Fault::NotFound) {  // Which is from one that notes no cuts.
    all.unanswered = answer.error().within("server {}", server).error();
  }
}

Task<PeerCuts> gatherCuts(const peers::Mesh& mesh, std::string node, Clock::time_point since) {
  const auto reach =
      std::chrono::ceil<std::chrono::seconds>(Clock::now() - since + kTimeToTellCuts);
  const std::string target =
      fmt::format("{}?node={}&seconds={}", kCutsPath, percentEncode(node), reach.count());
  PeerCuts all;
  TaskSet asking;
  for (const auto& [address, link] : mesh.links()) {
    // Even if it is back: its dials, and its memory of them, may have died with it.
    if (link.lastLost() > since) {
      all.unanswered =
          Error{Fault::Broken, fmt::format("the link to server {} was lost", address.text())};
    }
    if (link.isUp()) asking.spawn(addCutsOf(address.text(), link.api(), target, all));
  }
  co_await asking.untilEmpty();
  co_return all;
}

}  // namespace

auth::Route cutsRoute(const EgressDials& dials) {
  return {"GET", std::string(kCutsPath), auth::Access::Peer,
          std::bind_front(serveCuts, std::cref(dials))};
}

gateway::pod_streams::AskPeers askPeersForCuts(const peers::Mesh& mesh, Loop& control) {
  return [&mesh, &control](const std::string& node, Clock::time_point since) {
    return runOn(control, std::bind_front(gatherCuts, std::cref(mesh), node, since));
  };
}

}  // namespace postern::server
