#include "tunnel/native/resumption/agent_streams.h"

#include "async/manual_clock.h"
#include "async/testing.h"
#include "tunnel/native/protocol.h"
#include "tunnel/native/resumption/testing.h"

namespace postern::tunnel::native {
namespace {

class StreamsOfAgent : protected ManualClock, public LoopTest {
 protected:
  Result<> begin(const std::string& id) {
    const auto connection = std::make_shared<MemoryLink>();
    targets_.push_back(connection->end(0));
    TRY_ASSIGN(auto adopt, streams_.begin({.id = id, .timeout = 1min}, connection->end(1)));
    leg_ = std::make_shared<MemoryLink>();
    adopt(leg_->end(0));
    return {};
  }

  void beginDetached(const std::string& id) {
    EXPECT_THAT(begin(id), Succeeds());
    leg_->cut();
    await(advance(0s));
  }

  bool has(const std::string& id) {
    await(advance(0s));
    return streams_.resume(id).has_value();
  }

  std::shared_ptr<MemoryLink> leg_;  // The newest stream's.
  std::vector<std::unique_ptr<Stream>> targets_;
  AgentStreams streams_;
};

TEST_F(StreamsOfAgent, AnIdNamesOneStreamWhileItLasts) {
  beginDetached("id");
  EXPECT_THAT(begin("id"), Fails(Fault::Invalid, "that id"));
  EXPECT_THAT(begin(std::string(513, 'x')), Fails(Fault::Invalid, "more than 512 bytes"));
  EXPECT_TRUE(has("id"));
  await(advance(1min));
  EXPECT_THAT(streams_.resume("id"), Fails(Fault::NotFound, "no such stream"));
  EXPECT_THAT(begin("id"), Succeeds());
}

TEST_F(StreamsOfAgent, OnlyALaterRunOfItsOwnServerEndsADetachedStream) {
  const std::string id = ServerRun{"a:1", 20}.idOfStream(1);
  beginDetached(id);
  streams_.noteServers({{"a:1", 10}, {"a:1", 20}, {"a:10", 30}});
  EXPECT_TRUE(has(id));
  streams_.noteServers({{"a:1", 21}});
  EXPECT_FALSE(has(id));
  EXPECT_THAT(await(targets_.front()->read()), Fails(Fault::Broken, "reset"));
}

TEST_F(StreamsOfAgent, ARefusedAgentGivesUpOnlyWhatIsDetached) {
  beginDetached("detached");
  EXPECT_THAT(begin("attached"), Succeeds());
  streams_.giveUpDetached({Fault::Forbidden, "revoked"});
  EXPECT_FALSE(has("detached"));
  EXPECT_TRUE(has("attached"));
}

TEST(StreamTags, ATimeoutCrossesInTheHeadersAndIsCapped) {
  const auto sent = [](Duration timeout) {
    http::Headers headers;
    addTag(headers, {.id = "id", .timeout = timeout});
    return tagIn(headers).timeout;
  };
  EXPECT_EQ(sent(1500ms), 1500ms);
  EXPECT_EQ(sent(2 * kLongestResumeTimeout), kLongestResumeTimeout);
}

}  // namespace
}  // namespace postern::tunnel::native
