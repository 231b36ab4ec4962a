#include "net/tls/connection.h"

#include <openssl/ssl.h>

#include "base/crypto.h"
#include "net/pki/authority.h"
#include "net/testing.h"

namespace postern::tls {
namespace {

using Outcome = Result<std::unique_ptr<Connection>>;

SSL* clientSsl = nullptr;

class Tls : public StreamTest {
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
    SSL_CTX_set_info_callback(context.get(),
                              [](const SSL* ssl, int, int) { clientSsl = const_cast<SSL*>(ssl); });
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

TEST_F(Tls, AFewKeyUpdatesAreTakenAndAFloodIsNot) {
  const auto client = shakeHands("door").value();
  const auto sendAfterUpdates = [&](int count) {
    for (int i = 0; i < count; ++i) {
      ASSERT_EQ(SSL_key_update(clientSsl, SSL_KEY_UPDATE_NOT_REQUESTED), 1);
      ASSERT_EQ(SSL_do_handshake(clientSsl), 1);
    }
    send(*client, "x");
  };
  sendAfterUpdates(10);
  EXPECT_EQ(receive(server(), 1), "x");
  sendAfterUpdates(500);
  EXPECT_THAT(await(server().read()), Fails(Fault::Broken, "floods us with control messages"));
}

TEST_F(Tls, AClientsChainMayBeLongButNotEndless) {
  auto user = ca_.issueWithNewKey({.commonName = "user"}, pki::Usage::Client, 1h);
  user.chain.resize(10, user.chain.front());
  std::ignore = shakeHands("door", user);
  EXPECT_EQ(server().peerChain().size(), 10U);
  user.chain.resize(60, user.chain.front());
  std::ignore = shakeHands("door", user);
  EXPECT_THAT(server_.value(), Fails(Fault::Broken, "excessive message size"));
}

TEST_F(Tls, WrongNameIsRefusedWithTheRightOnes) {
  EXPECT_THAT(shakeHands("common"), Fails(Fault::Unauthenticated, "valid only for door, ::1"));
}

TEST_F(Tls, ServerIsShownAClientsChainWhoeverSignedIt) {
  const auto untrusted =
      pki::Authority::create("other").issueWithNewKey({"who"}, pki::Usage::Client, 1h);
  const auto client = shakeHands("door", untrusted).value();
  ASSERT_EQ(server().peerChain().size(), 1);
  EXPECT_EQ(server().peerChain().front().subject().commonName, "who");
}

}  // namespace
}  // namespace postern::tls
