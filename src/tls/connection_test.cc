#include "tls/connection.h"

#include "base/crypto.h"
#include "io/testing.h"
#include "pki/authority.h"

namespace postern::tls {
namespace {

using Outcome = Result<std::unique_ptr<Connection>>;

class Tls : public LoopTest {
 protected:
  // The client's end. The server's is left in server_.
  Outcome shakeHands(const std::string& name, const std::optional<pki::Credential>& user = {}) {
    auto [near, far] = connectedPair();
    wire_ = far.get();
    const auto serving = ca_.issueWithNewKey(
        {.commonName = "common", .dnsNames = {"door"}, .addresses = {ip("::1")}},
        pki::Usage::Server, 1h);
    TaskSet accepting;
    accepting.spawn(storeIn(
        server_, Connection::accept(std::move(far), Context::forServer(serving, {"h2"}).value())));
    const Context context = Context::forClient(pki::Trust(ca_.bundle()), user).value();
    Outcome client = await(Connection::connect(std::move(near), context, name, "h2"));
    await(accepting.untilEmpty());
    return client;
  }

  Connection& server() { return *server_.value().value(); }

  pki::Authority ca_ = pki::Authority::create("ca");
  std::optional<Outcome> server_;
  Stream* wire_ = nullptr;
};

TEST_F(Tls, CarriesBulkAndStillReadsAfterClosingItsWrites) {
  const auto client = shakeHands("door").value();
  EXPECT_EQ(client->protocol(), "h2");
  finish(*client);
  EXPECT_EQ(receiveAll(server()), "");

  const std::string bulk = randomBytes(size_t{4} << 20);
  size_t taken = 0;
  TaskSet feeding;
  feeding.spawn(feed(server(), bulk, taken));
  EXPECT_TRUE(receiveAll(*client) == bulk);
}

TEST_F(Tls, EndOfInputWithNoCloseNotifyIsACut) {
  const auto client = shakeHands("::1").value();
  send(server(), "half");
  finish(*wire_);
  EXPECT_EQ(receive(*client, 4), "half");
  EXPECT_THAT(receiveAll(*client), Fails(Fault::Broken, "closed by peer"));
}

TEST_F(Tls, WrongNameIsRefusedWithTheRightOnes) {
  EXPECT_THAT(shakeHands("common"), Fails(Fault::Unauthenticated, "valid only for door, ::1"));
}

TEST_F(Tls, ServerIsShownAClientsChainWhoeverSignedIt) {
  const auto stranger =
      pki::Authority::create("other").issueWithNewKey({"who"}, pki::Usage::Client, 1h);
  const auto client = shakeHands("door", stranger).value();
  ASSERT_EQ(server().peerChain().size(), 1);
  EXPECT_EQ(server().peerChain().front().subject().commonName, "who");
}

}  // namespace
}  // namespace postern::tls
