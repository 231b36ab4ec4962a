#include <array>
#include <memory>
#include <string>
#include <vector>

#include "base/text.h"
#include "scripted_peer.h"
#include "target.h"
#include "tunnel/native/protocol.h"
#include "tunnel/native/resumption/resumable_stream.h"

namespace postern::fuzz {
namespace {

namespace native = tunnel::native;
using FrameType = native::Frame::Type;

// The frames up to the first error. Data comes a byte at a time, however it was cut.
std::vector<native::Frame> streamFramesIn(const std::vector<std::string_view>& pieces) {
  native::FrameReader reader;
  std::vector<native::Frame> frames;
  for (std::string_view piece : pieces) {
    for (;;) {
      const auto next = reader.next(piece);
      if (!accepted(next)) return frames;
      if (!*next) break;
      const native::Frame& frame = **next;
      if (frame.type != FrameType::Data) frames.push_back(frame);
      for (size_t at = 0; at < frame.payload.size(); ++at)
        frames.push_back({FrameType::Data, frame.offset + at, 1, frame.payload.substr(at, 1)});
    }
    require(piece.empty());
  }
  return frames;
}

std::string legOf(const std::vector<native::Frame>& frames) {
  Bytes bytes;
  for (const native::Frame& frame : frames) {
    frame.appendHeaderTo(bytes);
    bytes.append(frame.payload);
  }
  return std::string(bytes.view());
}

// The most that a reader may get of some frames.
struct SentByFrames {
  explicit SentByFrames(const std::vector<native::Frame>& frames) {
    for (const native::Frame& frame : frames) {
      const bool hasOwnOffset = frame.type == FrameType::Data || frame.type == FrameType::End;
      if (frame.type == FrameType::Reset || (hasOwnOffset && frame.offset > bytes.size())) return;
      if (!hasOwnOffset || frame.offset < bytes.size()) continue;
      hasEnded = frame.type == FrameType::End;
      if (hasEnded) return;
      bytes += frame.payload;
    }
  }

  std::string bytes;
  bool hasEnded = false;
};

constexpr std::string_view kOwnWords = "hello";

struct ResumedRun {
  std::shared_ptr<native::Account> account = std::make_shared<native::Account>();
  std::array<std::string, 2> sentOnLegs;
  std::string received;
  bool endedCleanly = false;
};

Task<> writeOwnWords(Stream& stream) {
  if (accepted(co_await stream.write(Bytes(kOwnWords))))
    std::ignore = accepted(co_await stream.closeWrite());
}

// The second leg repeats the first, which it displaces at some point.
Task<> replaceLeg(native::ResumableStream& stream, std::string_view input, std::string& sent) {
  co_await afterTurns(input.size() % 13);
  stream.attach(std::make_unique<ScriptedPeer>(piecesOf(input), &sent));
}

Task<> runResumableStream(std::string_view input, ResumedRun& run) {
  const auto stream = std::make_shared<native::ResumableStream>(run.account, 1h);
  const std::unique_ptr<Stream> handle = stream->open();
  stream->attach(std::make_unique<ScriptedPeer>(piecesOf(input), &run.sentOnLegs[0]));
  TaskSet tasks;
  tasks.spawn(stream->run());
  tasks.spawn(writeOwnWords(*handle));
  tasks.spawn(replaceLeg(*stream, input, run.sentOnLegs[1]));
  for (bool isOpen = true; isOpen;) {
    const Result<Bytes> bytes = co_await handle->read();
    isOpen = accepted(bytes) && !bytes->empty();
    if (isOpen) run.received += bytes->view();
    run.endedCleanly = bytes && bytes->empty();
  }
  co_await tasks.untilEmpty();
}

void checkOwnFrames(std::string_view leg, const SentByFrames& peers) {
  for (const native::Frame& frame : streamFramesIn({leg})) {
    if (frame.type == FrameType::Data) require(frame.payload == kOwnWords.substr(frame.offset, 1));
    if (frame.type == FrameType::End) require(frame.offset == kOwnWords.size());
    if (frame.type != FrameType::Ack) continue;
    require(frame.offset <= peers.bytes.size() + (peers.hasEnded ? 1 : 0));
    require(frame.count <= native::kFirstWindow + 2 * peers.bytes.size());
  }
}

bool checkResumableStream(std::string_view input) {
  const std::vector<native::Frame> frames = streamFramesIn({input});
  require(legOf(frames) == legOf(streamFramesIn(piecesOf(input))));

  ResumedRun run;
  runFor(input.size(), runResumableStream(input, run));
  const SentByFrames peers(frames);
  require(peers.bytes.starts_with(run.received));
  require(!run.endedCleanly || (peers.hasEnded && run.received == peers.bytes));
  for (const std::string& leg : run.sentOnLegs) checkOwnFrames(leg, peers);
  require(run.account.use_count() == 1 && run.account->open == 0);
  require(run.account->kept.taken() == 0 && run.account->windows.taken() == 0);
  return !run.received.empty();
}

const Target kResumableStream(
    "resumable-stream", checkResumableStream,
    {legOf({{FrameType::Data, 0, 3, "abc"},
            {FrameType::Ack, 2, 100},
            {FrameType::Data, 1, 4, "bcde"},
            {FrameType::Blocked, 5},
            {FrameType::End, 5},
            {FrameType::Ack, 6}}),
     legOf({{FrameType::Ack, 0, 1}, {FrameType::Data, 0, 2, "ab"}, {FrameType::Reset}})});

// Each line is a header, as NAME=VALUE.
bool checkStreamTag(std::string_view input) {
  http::Headers headers;
  for (const std::string_view line : splitAt(input, '\n')) {
    if (const auto header = cut(line, "=")) headers.add(header->first, header->second);
  }
  const tunnel::StreamTag tag = native::tagIn(headers);
  require(tag.timeout >= 0s && tag.timeout <= native::kLongestResumeTimeout);

  // As a relay passes it on.
  http::Headers relayed;
  native::addTag(relayed, tag);
  const tunnel::StreamTag again = native::tagIn(relayed);
  require(again.id == tag.id && again.resumes == tag.resumes);
  require(!tag.opens() || again.timeout == tag.timeout);

  const native::ServerRun run{"a:1", 20};
  require(!run.outlived(tag.id) || tag.id.starts_with("a:1/"));
  require(!run.outlived(tag.id) || native::ServerRun{"a:1", 21}.outlived(tag.id));
  require(!run.outlived("a:1/20/" + tag.id) && run.outlived("a:1/19/" + tag.id));
  return tag.opens() || tag.resumes;
}

const Target kStreamTag("stream-tag", checkStreamTag,
                        {"postern-open=a:1/19/7\npostern-timeout=300000",
                         "postern-resume=a:1/20/7"});

}  // namespace
}  // namespace postern::fuzz
