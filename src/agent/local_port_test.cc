#include "agent/local_port.h"

#include <deque>
#include <vector>

#include "async/manual_clock.h"
#include "async/testing.h"
#include "net/socket.h"

namespace postern::agent {
namespace {

struct FarConnection {
  bool isStalled = false;
  bool isProbed = false;
  bool isOpen = true;
};

// A silent connection, which stalls when the test says so.
class StallingStream final : public Stream {
 public:
  explicit StallingStream(FarConnection& state) : state_(state) {}
  StallingStream(const StallingStream&) = delete;
  StallingStream& operator=(const StallingStream&) = delete;
  ~StallingStream() override { state_.isOpen = false; }

  Task<Result<Bytes>> read() override { return then<Result<Bytes>>(forever(), {}); }
  Task<Result<>> write(Bytes /*bytes*/) override { co_return {}; }
  Task<Result<>> closeWrite() override { co_return {}; }
  Task<Error> untilUnwritable() override { return then<Error>(forever(), {}); }
  [[nodiscard]] bool isStalled() const override { return state_.isStalled; }
  void probeWhenSilent(bool probes) override { state_.isProbed = probes; }

 private:
  FarConnection& state_;
};

class LocalPorts : public LoopTest {
 protected:
  Task<Result<std::unique_ptr<Stream>>> dial() {
    ++dials_;
    if (isLinkDown_) co_await sleepFor(10s);
    if (isLinkDown_) co_return fail(Fault::Timeout, "no answer");
    co_return std::make_unique<StallingStream>(far_.emplace_back());
  }

  void connect() {
    const int before = dials_;
    const HostPort& address = port_->address();
    clients_.push_back(await(Socket::connect(address.ip().value(), address.port)).value());
    awaitCondition([&] { return dials_ > before; });
  }
  void pass(Duration time) { await(clock_.advance(time)); }

  ManualClock clock_;
  std::deque<FarConnection> far_;
  int dials_ = 0;
  bool isLinkDown_ = false;
  std::unique_ptr<LocalPort> port_ =
      LocalPort::open(0, std::bind_front(&LocalPorts::dial, this)).value();
  std::vector<std::unique_ptr<Socket>> clients_;
};

TEST_F(LocalPorts, OneThatStallsWhileTheLinkWorksIsResetAndTheOthersAreProbed) {
  connect();
  connect();
  far_[0].isStalled = true;
  pass(3s);
  EXPECT_THAT(await(clients_[0]->read()), Fails(Fault::Broken, "reset"));
  EXPECT_TRUE(far_[1].isProbed);
  pass(1min);
  EXPECT_TRUE(far_[1].isOpen);
  EXPECT_FALSE(far_[1].isProbed);
}

TEST_F(LocalPorts, OneThatStallsIsKeptUntilTheLinkReturns) {
  connect();
  isLinkDown_ = far_[0].isStalled = true;
  pass(30s);
  EXPECT_TRUE(far_[0].isOpen);
  isLinkDown_ = false;
  port_->testConnections();
  pass(1s);
  EXPECT_FALSE(far_[0].isOpen);
}

TEST_F(LocalPorts, OnlyThoseFromBeforeAnOutageAreReset) {
  connect();
  const auto outage = Clock::now();
  pass(1s);
  connect();
  port_->resetConnections(outage);
  pass(0s);
  EXPECT_FALSE(far_[0].isOpen);
  EXPECT_TRUE(far_[1].isOpen);
}

TEST_F(LocalPorts, ADialThatWaitsBeginsAnewAsTheLinkReturns) {
  isLinkDown_ = true;
  connect();
  isLinkDown_ = false;
  port_->testConnections();
  pass(0s);
  EXPECT_EQ(far_.size(), 1U);
}

}  // namespace
}  // namespace postern::agent
