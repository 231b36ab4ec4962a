#include "net/tls/tickets.h"

#include <openssl/ssl.h>

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "async/manual_clock.h"
#include "net/pki/authority.h"
#include "net/testing.h"
#include "net/tls/connection.h"

namespace postern::tls {
namespace {

class Tickets : public StreamTest {
 protected:
  Context serverWith(const std::string& secret, const std::string& name = "door") {
    const auto own = ca_.issueWithNewKey({.dnsNames = {name}}, pki::Usage::Server, 1000h);
    Context context = Context::forServer(own, {"h2"}).value();
    if (!secret.empty()) context.useTickets(secret);
    return context;
  }

  Context newClient() {
    const auto own = ca_.issueWithNewKey({"user"}, pki::Usage::Client, 1000h);
    return Context::forClient(pki::Trust(ca_.bundle()), own).value();
  }

  // The note that the server found, or "full". The connection before it is cut, not closed.
  std::string reconnect(const Context& serving, const std::string& name = "door") {
    auto [near, far] = unixPair();
    std::optional<Result<std::unique_ptr<Connection>>> accepted;
    TaskSet accepting;
    accepting.spawn(storeIn(accepted, Connection::accept(std::move(far), serving)));
    near_ = await(Connection::connect(std::move(near), client_, name, "h2")).value();
    await(accepting.untilEmpty());
    far_ = std::move(accepted).value().value();
    EXPECT_EQ(near_->isResumed(), far_->isResumed());
    EXPECT_EQ(far_->protocol(), "h2");
    std::string note = far_->isResumed() ? far_->takeTicketNote() : "full";
    far_->issueTickets([this] { return "ticket " + std::to_string(++issued_); });
    exchange();
    return note;
  }

  void exchange() {
    send(*far_, "ping");
    EXPECT_EQ(receive(*near_, 4), "ping");
    send(*near_, "pong");
    EXPECT_EQ(receive(*far_, 4), "pong");
  }

  ManualClock clock_;
  pki::Authority ca_ = pki::Authority::create("ca");
  Context client_ = newClient().resuming();
  std::unique_ptr<Connection> near_;
  std::unique_ptr<Connection> far_;
  int issued_ = 0;
};

TEST_F(Tickets, OneOpensAtEveryServerWithTheSecretAndAtNoOther) {
  EXPECT_EQ(reconnect(serverWith("a")), "full");
  EXPECT_THAT(far_->peerChain(), testing::IsEmpty());
  EXPECT_EQ(reconnect(serverWith("a")), "ticket 1");
  EXPECT_EQ(reconnect(serverWith("a", "other"), "other"), "ticket 1");
  EXPECT_EQ(reconnect(serverWith("b")), "full");
  EXPECT_EQ(reconnect(serverWith("b")), "ticket 2");
  EXPECT_EQ(reconnect(serverWith("")), "full");
  EXPECT_EQ(issued_, 2);
}

TEST_F(Tickets, OnlyAClientThatAsksResumes) {
  client_ = newClient();
  EXPECT_EQ(reconnect(serverWith("a")), "full");
  EXPECT_EQ(reconnect(serverWith("a")), "full");
}

TEST_F(Tickets, TheyWorkForANameThatIsDeferred) {
  Context serving = serverWith("a");
  serving.deferTo(serverWith("", "other"));
  EXPECT_EQ(reconnect(serving, "other"), "full");
  EXPECT_EQ(reconnect(serving, "other"), "ticket 1");
  EXPECT_EQ(reconnect(serving), "ticket 1");
}

TEST_F(Tickets, OneLastsAWeekAndAnOpenConnectionGetsNewOnes) {
  const Context serving = serverWith("a");
  reconnect(serving);
  for (int day = 0; day < 10; ++day) {
    clock_.shiftDate(24h);
    exchange();
  }
  EXPECT_EQ(issued_, 4);
  EXPECT_EQ(reconnect(serving), "ticket 4");
  clock_.shiftDate(kTicketLifetime + 24h);
  EXPECT_EQ(reconnect(serving), "full");
}

TEST_F(Tickets, Tls12GetsNone) {
  SSL_CTX_set_max_proto_version(client_.get(), TLS1_2_VERSION);
  SSL_CTX_clear_options(client_.get(), SSL_OP_NO_TICKET);
  SSL_CTX_sess_set_new_cb(client_.get(), [](SSL*, SSL_SESSION* session) {
    EXPECT_EQ(SSL_SESSION_has_ticket(session), 0);
    return 0;
  });
  EXPECT_EQ(reconnect(serverWith("a")), "full");
  EXPECT_EQ(issued_, 0);
}

}  // namespace
}  // namespace postern::tls
