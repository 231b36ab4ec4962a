#include "kube/postern_nodes.h"

#include <string>
#include <utility>

#include "base/encoding.h"

namespace postern::kube {
namespace {

constexpr int kNodesInPage = 2000;
// Far more than the largest fleet takes.
constexpr int kMostPagesOfNodes = 1000;

}  // namespace

Task<Result<json::Value>> listPosternNodes(Api& api) {
  json::Object all{{"items", json::Array()}, {"konnectivityAgents", json::Array()}};
  std::string next;
  for (int pages = 0; pages < kMostPagesOfNodes; ++pages) {
    CO_TRY_ASSIGN(json::Value page,
                  co_await api.get(fmt::format("/postern/v1/nodes?limit={}&continue={}",
                                               kNodesInPage, percentEncode(next))));
    for (auto& list : all) {
      if (json::items(page, fmt::format("/{}", std::string_view(list.key()))).empty()) continue;
      for (json::Value& item : page.at(list.key()).as_array())
        list.value().as_array().push_back(std::move(item));
    }
    next = json::text(page, "/continue");
    if (next.empty()) co_return json::Value(std::move(all));
  }
  co_return fail(Fault::TooLarge, "the list of nodes has more than {} pages", kMostPagesOfNodes);
}

}  // namespace postern::kube
