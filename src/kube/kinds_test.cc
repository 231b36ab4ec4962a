#include "kube/kinds.h"

#include "base/text.h"
#include "net/http/query.h"
#include "net/testing.h"

namespace postern::kube {
namespace {

using Listing = StreamTest;

// Twenty objects of 1 MiB, which do not fit in one reply.
Task<Result<http::Response>> servePageOfHugeObjects(http::Request request) {
  const http::Query query(request.target);
  const int first = parseNumber<int>(query.get("continue").value_or("")).value_or(0);
  const int end = std::min(first + parseNumber<int>(query.get("limit").value()).value(), 20);
  const std::vector items(static_cast<size_t>(end - first), '"' + std::string(1 << 20, 'x') + '"');
  co_return http::Response::of(
      200, "application/json",
      fmt::format(R"({{"metadata":{{"continue":"{}"}},"items":[{}]}})",
                  end < 20 ? std::to_string(end) : "", joinWith(items, ",")));
}

TEST_F(Listing, HugeObjectsAreReadInSmallerPages) {
  Api api(servePageOfHugeObjects);
  EXPECT_EQ(await(listObjects(api, "/things")).value().size(), 20U);
}

}  // namespace
}  // namespace postern::kube
