#include "routing/duplicate_agents.h"

#include <list>

#include "async/manual_clock.h"
#include "net/testing.h"
#include "tunnel/native/agent_end.h"
#include "tunnel/native/server_end.h"

namespace postern::routing {
namespace {

// Both real ends of each tunnel, over a socket.
class DuplicateAgents : protected ManualClock, public StreamTest {
 protected:
  struct Agent {
    std::unique_ptr<Stream> link;  // Until it is served, the agent is silent.
    std::unique_ptr<tunnel::native::ServerEnd> serverEnd;
    std::shared_ptr<tunnel::Tunnel> tunnel;
    bool isInUse = true;
    std::optional<Error> end;
    std::optional<Error> endAtServer;
    TaskSet running;
  };

  Agent& connect(std::string_view from) {
    auto [near, far] = unixPair();
    Agent& agent = agents_.emplace_back();
    agent.link = std::move(far);
    agent.serverEnd = std::make_unique<tunnel::native::ServerEnd>(std::move(near));
    agent.tunnel = std::make_shared<tunnel::Tunnel>(*agent.serverEnd, hostPort(from));
    agent.running.spawn(storeIn(agent.endAtServer, agent.serverEnd->run()));
    directory_.write()->agents.add("shop", agent.tunnel);
    return agent;
  }

  static void serve(Agent& agent) {
    tunnel::native::AgentCallbacks callbacks{.isInUse = [&agent] { return agent.isInUse; }};
    agent.running.spawn(
        storeIn(agent.end, tunnel::native::serveAgentEnd(std::move(agent.link), callbacks)));
  }

  Result<> vetSecond() {
    std::optional<Result<>> verdict;
    TaskSet vetting;
    vetting.spawn(storeIn(verdict, vetNewAgent(directory_, "shop", hostPort("192.0.2.2:2"))));
    await(advance(2s));
    return verdict.value();
  }

  SharedDirectory directory_{Policy()};
  std::list<Agent> agents_;
};

TEST_F(DuplicateAgents, ASecondIsRefusedUntilTheFirstGivesItsTunnelUp) {
  EXPECT_THAT(vetSecond(), Succeeds());
  Agent& first = connect("192.0.2.1:1");
  serve(first);
  EXPECT_THAT(vetSecond(), Fails(Fault::Conflict, "connected as node shop, from 192.0.2.1:1"));
  EXPECT_THAT(directory_->agents.duplicateWarning("shop"), testing::HasSubstr("192.0.2.2:2"));
  first.isInUse = false;
  EXPECT_THAT(vetSecond(), Succeeds());
}

TEST_F(DuplicateAgents, ASilentFirstIsReplacedButWinsIfItWasOnlySlow) {
  Agent& first = connect("192.0.2.1:1");
  EXPECT_THAT(vetSecond(), Succeeds());
  Agent& second = connect("192.0.2.2:2");
  serve(second);
  EXPECT_EQ(directory_->agentOf("shop").value(), second.tunnel);
  EXPECT_EQ(directory_->agents.duplicateWarning("shop"), "");

  serve(first);
  TaskSet checking;
  checking.spawn(checkOlderAgent(directory_, "shop", second.tunnel));
  await(advance(3s));
  EXPECT_THAT(second.end.value().message, testing::HasSubstr("another agent is connected"));
  EXPECT_FALSE(first.end.has_value());
}

TEST_F(DuplicateAgents, ATunnelIsNoSecondAgentsWhileItsAgentHasGivenItUp) {
  serve(connect("192.0.2.1:1"));
  await(advance(1s));
  Agent& spare = connect("192.0.2.1:2");
  spare.isInUse = false;
  TaskSet checking;
  checking.spawn(checkOlderAgent(directory_, "shop", spare.tunnel));
  await(advance(5s));
  serve(spare);
  await(advance(20s));
  EXPECT_EQ(directory_->agents.duplicateWarning("shop"), "");
  spare.isInUse = true;  // So it was a clone that doubted its link.
  await(advance(10s));
  EXPECT_THAT(directory_->agents.duplicateWarning("shop"), testing::HasSubstr("was refused"));
}

}  // namespace
}  // namespace postern::routing
