#include "tunnel/multiplexer.h"

#include <optional>
#include <string>

#include "net/testing.h"

namespace postern::tunnel {
namespace {

// The test plays the peer of its one stream.
class OneStream final : public Multiplexer {
 public:
  OneStream(Stream& link, Duration linger) : Multiplexer(link, "a peer", linger), stream(open(1)) {}

  void peerSends(std::string_view data) { deliver(1, data); }
  void peerCloses() { noteClose(1, {}); }

  std::optional<std::string> sentClose;
  std::unique_ptr<Stream> stream;

 private:
  Result<> receive(Bytes /*input*/) override { return {}; }
  void sendData(int64_t /*id*/, std::string_view /*data*/) override {}
  void sendClose(int64_t /*id*/, std::string_view failure) override { sentClose = failure; }
};

class WithNoHalfClose : public StreamTest {
 protected:
  Pair link_ = connectedPair();
};

TEST_F(WithNoHalfClose, AnAnswerIsWholeOnceThePeerEndsIt) {
  OneStream end(*link_.first, 1h);
  finish(*end.stream);
  end.peerSends("answer");
  EXPECT_FALSE(end.sentClose);
  end.peerCloses();
  EXPECT_EQ(receiveAll(*end.stream), "answer");
}

TEST_F(WithNoHalfClose, SilenceEndsThePeersInputCleanlyAndCutsItsAnswer) {
  for (const Duration linger : {Duration(0s), Duration(1ms)}) {
    OneStream end(*link_.first, linger);
    end.peerSends("begun");
    finish(*end.stream);
    EXPECT_EQ(receive(*end.stream, 5), "begun");
    EXPECT_THAT(receiveAll(*end.stream), Fails(Fault::Broken, "cannot half-close"));
    EXPECT_EQ(end.sentClose, "");
    end.peerCloses();
    EXPECT_FALSE(receiveAll(*end.stream));
  }
}

}  // namespace
}  // namespace postern::tunnel
