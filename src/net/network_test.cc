#include "net/network.h"

#include "base/file.h"
#include "net/testing.h"

namespace postern {
namespace {

using Dialling = StreamTest;

TEST_F(Dialling, TriesEveryAddressAndNamesEachFailure) {
  auto listener = Listener::onTcp({"127.0.0.2", 0}).value();
  const uint16_t port = listener->address().port;
  const std::vector<Ip> addresses{ip("127.0.0.3"), ip("127.0.0.2")};
  EXPECT_EQ(await(Network::dial(addresses, port)).value()->peerAddress(), listener->address());

  listener.reset();
  EXPECT_THAT(await(Network::dial(addresses, port)),
              Fails(Fault::Unreachable, fmt::format("dial 127.0.0.3:{0}: connection refused; dial "
                                                    "127.0.0.2:{0}: connection refused",
                                                    port)));
}

TEST_F(Dialling, UnixListenerReplacesNeitherAFileNorALiveSocket) {
  const TemporaryFolder folder;
  const auto live = Listener::onPath(folder / "live").value();
  EXPECT_EQ(std::filesystem::status(folder / "live").permissions(), std::filesystem::perms(0600));
  EXPECT_THAT(Listener::onPath(folder / "live"), Fails(Fault::Internal, "in use"));

  ASSERT_THAT(writeFile(folder / "file", "precious"), Succeeds());
  EXPECT_THAT(Listener::onPath(folder / "file"), Fails(Fault::Internal, "in use"));
  EXPECT_EQ(readFile(folder / "file"), "precious");
}

}  // namespace
}  // namespace postern
