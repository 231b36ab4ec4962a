#include "net/socket.h"

#include <sys/socket.h>
#include <unistd.h>

#include <string>

#include "base/crypto.h"
#include "net/tcp_tuning.h"
#include "net/testing.h"

namespace postern {
namespace {

using SocketEnds = StreamTest;

TEST_F(SocketEnds, AUnixPeerSeesACutAsAResetAfterTheBytesBeforeIt) {
  auto [ours, peer] = unixPair();
  for (const std::string_view text : {"a", "question", "b"}) {
    send(*peer, text);
    EXPECT_EQ(receive(*ours, text.size()), text);
  }
  send(*ours, "half");
  ours.reset();
  EXPECT_EQ(receive(*peer, 4), "half");
  EXPECT_THAT(receiveAll(*peer), Fails(Fault::Broken, "reset"));
}

TEST_F(SocketEnds, AUnixPeerSeesAClosedStreamEndCleanly) {
  auto [ours, peer] = unixPair();
  send(*peer, "question");
  EXPECT_EQ(receive(*ours, 8), "question");
  send(*ours, "answer");
  finish(*ours);
  send(*peer, "more");
  EXPECT_EQ(receive(*ours, 4), "more");
  ours.reset();
  EXPECT_EQ(receiveAll(*peer), "answer");
}

TEST_F(SocketEnds, AByteLeftUnreadHoldsUpNeitherBulkNorTheEnd) {
  auto [ours, peer] = unixPair();
  const std::string bulk = randomBytes(size_t{4} << 20);
  size_t taken = 0;
  TaskSet feeding;
  feeding.spawn(feed(*peer, bulk, taken));
  EXPECT_TRUE(receiveAll(*ours) == bulk);
  ours.reset();
  EXPECT_THAT(receiveAll(*peer), Fails(Fault::Broken, "reset"));
}

TEST_F(SocketEnds, AWriteToAFullSendBufferOutlastsItsOwnRetries) {
  const auto listener = Listener::onTcp({"127.0.0.1", 0}).value();
  const auto peer = await(Socket::connect(ip("127.0.0.1"), listener->address().port)).value();
  Descriptor accepted = await(listener->accept());
  const int number = accepted.get();
  const int room = 8 * 1024;
  ASSERT_EQ(::setsockopt(number, SOL_SOCKET, SO_SNDBUF, &room, sizeof(room)), 0);
  Socket ours(std::move(accepted), Socket::Kind::Tcp);
  EXPECT_FALSE(isSendBufferNearlyFull(number));

  const std::string bulk = randomBytes(size_t{512} << 10);
  size_t taken = 0;
  TaskSet feeding;
  feeding.spawn(feed(ours, bulk, taken));
  await(sleepFor(500ms));
  awaitCondition([number] { return isSendBufferNearlyFull(number); });
  EXPECT_TRUE(receiveAll(*peer) == bulk);
}

// A kill closes the descriptor, and runs no destructor.
TEST_F(SocketEnds, ATcpSocketIsResetByTheKernelAlone) {
  const auto listener = Listener::onTcp({"127.0.0.1", 0}).value();
  const auto peer = await(Socket::connect(ip("127.0.0.1"), listener->address().port)).value();
  Descriptor accepted = await(listener->accept());
  const int number = accepted.get();
  const Socket ours(std::move(accepted), Socket::Kind::Tcp);
  const Descriptor other(::socket(AF_UNIX, SOCK_STREAM, 0));
  ASSERT_EQ(::dup2(other.get(), number), number);
  EXPECT_THAT(receiveAll(*peer), Fails(Fault::Broken, "reset"));
}

}  // namespace
}  // namespace postern
