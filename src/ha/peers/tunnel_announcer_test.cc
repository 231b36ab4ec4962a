#include "ha/peers/tunnel_announcer.h"

#include <memory>
#include <set>
#include <string>

#include "net/lines.h"
#include "net/testing.h"
#include "tunnel/native/server_end.h"

namespace postern::peers {
namespace {

using Announcing = StreamTest;

TEST_F(Announcing, AFleetIsToldInPartsAndChangesMeanwhileAreNotLost) {
  routing::Directory directory{routing::Policy()};
  const auto held = std::make_shared<tunnel::Tunnel>(nullptr, tunnel::native::kProtocol,
                                                     HostPort{"192.0.2.1", 1}, Duration());
  for (int i = 0; i < 1024; ++i) directory.agents.add(fmt::format("n{:04}", i), held);
  TunnelAnnouncer announcer(directory, {.address = {"192.0.2.2", 1}});
  const auto feed = announcer.subscribe().value();
  const std::string first(await(feed->read()).value().view());
  EXPECT_THAT(first, testing::HasSubstr("n0000"));
  EXPECT_THAT(first, testing::Not(testing::HasSubstr("n1023")));

  for (const char* node : {"n0000", "n1023"}) {
    directory.agents.remove(node, *held, "it left");
    announcer.noteTunnel(TunnelKind::Agent, node);
  }
  std::set<std::string> heard;
  const auto hear = [&](std::string_view line) -> Result<> {
    const json::Value said = json::parse(line).value();
    if (json::text(said, "/kind") == "synced") return fail(Fault::Broken, "synced");
    if (const auto one = TunnelAnnouncement::decode(said)) {
      heard.erase(one->key);
      if (one->protocol != nullptr) heard.insert(one->key);
    }
    return {};
  };
  EXPECT_THAT(await(forEachLine(*sourceOf(first), 1024, hear)), Succeeds());
  EXPECT_THAT(await(forEachLine(*feed, 1024, hear)), Fails(Fault::Broken, "synced"));
  EXPECT_EQ(heard.size(), 1022);
  EXPECT_EQ(directory.agents.connectedNodes(), 1022);
}

}  // namespace
}  // namespace postern::peers
