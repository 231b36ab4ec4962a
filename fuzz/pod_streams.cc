#include <string>
#include <utility>
#include <vector>

#include "gateway/pod_streams/frames.h"
#include "target.h"

namespace postern::fuzz {
namespace {

using gateway::pod_streams::FrameSplitter;
using gateway::pod_streams::Framing;

// The frames that the gateway acts on.
std::string notableFramesIn(Framing framing, const std::vector<std::string_view>& pieces) {
  FrameSplitter splitter(framing);
  std::string fed;
  std::string passed;
  std::string notable;
  for (const std::string_view bytes : pieces) {
    fed += bytes;
    splitter.feed(Bytes(bytes));
    while (auto piece = splitter.next()) {
      require(!piece->bytes.empty());
      passed += piece->bytes.view();
      if (piece->kind == FrameSplitter::Kind::Other) continue;
      notable +=
          fmt::format("{}:{};", std::to_underlying(piece->kind), piece->bytes.view().substr(0, 2));
      if (piece->kind != FrameSplitter::Kind::Ping) continue;
      const size_t size = piece->bytes.size();
      require(answerToPing(framing, std::move(piece->bytes)).size() <= size);
    }
    require(fed.size() - passed.size() <= FrameSplitter::kLargestHeld);
  }
  require(passed.append(splitter.takeUnfinished().view()) == fed);
  return notable;
}

template <Framing Kind>
bool checkExecFrames(std::string_view input) {
  const std::string notable = notableFramesIn(Kind, {input});
  require(notable == notableFramesIn(Kind, piecesOf(input)));
  return !notable.empty();
}

const Target kExecFrames(
    "exec-frames", eachOf<checkExecFrames<Framing::WebSocket>, checkExecFrames<Framing::Spdy>>,
    {"\x82\x03\x01hi\x89\x81mask.\x82\x03\x03{}\x88\x02\x03\xe8",
     "\0\0\0\x03\0\0\0\x02hi\x80\x03\0\x06\0\0\0\x04\0\0\0\x01\0\0\0\x01\x01\0\0\x02{}"s});

}  // namespace
}  // namespace postern::fuzz
