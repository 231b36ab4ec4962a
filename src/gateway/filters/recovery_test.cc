// No real route can be made to throw, so this one is made for it.
#include "base/file.h"
#include "gateway/filters/filters.h"
#include "net/testing.h"

namespace postern::gateway {
namespace {

using Recovery = StreamTest;

Task<Result<http::Response>> throwing(auth::Call& /*call*/) {
  co_await sleepFor(0s);
  throw std::logic_error("a detail for the log alone");
}

TEST_F(Recovery, ThrowingHandlerGivesA500AndAPanicEvent) {
  const TemporaryFolder folder;
  auto log = std::make_unique<audit::Log>(audit::Policy::ofAllMetadata(),
                                          LineLog::open("audit", {folder / "log"}).value(), false);
  const std::vector<auth::Route> routes{{"*", "/*", auth::Access::Anyone, throwing}};
  Chain chain({{"recovery", filters::recovery},
               {"request_info", std::bind_front(filters::requestInfo, routes)},
               {"audit", std::bind_front(filters::audit, log.get())}});
  const auth::Peer peer;
  http::Request request{.target = "/x"};
  {
    const http::Response response = await(chain.serve(peer, request));
    EXPECT_EQ(response.status, 500);
    const std::string body = receiveAll(*response.body).value();
    EXPECT_THAT(body, testing::HasSubstr(R"("reason":"InternalError")"));
    EXPECT_THAT(body, testing::Not(testing::HasSubstr("detail")));
  }
  log.reset();
  const std::string events = readFile(folder / "log").value();
  EXPECT_THAT(events, testing::ContainsRegex(R"("stage":"Panic".*"code":500)"));
  EXPECT_THAT(events, testing::Not(testing::HasSubstr("ResponseComplete")));
}

}  // namespace
}  // namespace postern::gateway
