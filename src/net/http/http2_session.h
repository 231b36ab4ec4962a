#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "async/loop.h"
#include "base/time.h"
#include "net/http/http2_stream.h"
#include "net/http/long_values.h"
#include "net/http/message.h"
#include "net/http/round_trip.h"

struct nghttp2_session;

namespace postern::http {

struct Http2Limits {
  uint32_t streams = 250;
  uint32_t firstWindow = 64 * 1024;
  uint32_t largestWindow = 2 * 1024 * 1024;
  // What the windows of one connection may grow by, together.
  uint32_t windowBudget = 4 * 1024 * 1024;
  // Sent one after another behind the first, whose answer also waits for the peer's setting up.
  uint32_t extraPings = 0;
  Duration pingInterval = 30s;
  // Unless it is zero, a connection whose streams carry nothing is pinged only after so much quiet.
  Duration quiet = 0s;
  Duration silence = 75s;
  // How long the connection may have no stream. Zero is for ever.
  Duration idleness = 120s;
  // Whether the peer may reset streams as fast as it likes.
  bool trustResets = false;
  // Worth its memory only where heads are long and alike.
  bool compressHeaders = true;
  uint32_t largestHead = kLargestHead;
  // What a server holds for one connection's heads is that, and this much for each stream.
  uint32_t averageHead = 16 * 1024;
  // Unless it is zero, it is sent as kOwnSetting.
  uint32_t ownSetting = 0;
  // Whether its pings hold its time, in the eight bytes that they have anyway.
  bool tellsTime = false;
};

// A setting that only Postern knows. Other programs ignore it. RFC 9113, 6.5.2.
constexpr int32_t kOwnSetting = 0xf057;

// One HTTP/2 connection, on either side. Each stream has its own flow control, and the
// connection's window is never the limit, so a stalled stream stalls no other.
class Http2Session {
 public:
  using Acceptor = std::function<void(std::unique_ptr<Http2Stream>)>;

  // With an acceptor it is the server, and hands over each stream once its head has come.
  Http2Session(std::unique_ptr<Stream> transport, const Http2Limits& limits,
               Acceptor acceptor = {});
  Http2Session(const Http2Session&) = delete;
  Http2Session& operator=(const Http2Session&) = delete;
  ~Http2Session();

  // Moves frames until the connection ends, and says why it did.
  Task<Error> run();

  // Once run() has ended: waits for the readers of the streams that had ended both ways.
  Task<> untilEndedStreamsAreRead();

  // Enforces the streams' deadlines, for ever, with one timer for all.
  Task<> abortOverdueStreams();

  // On a client. With `last`, no body follows.
  Result<std::unique_ptr<Http2Stream>> open(const RequestHead& head, bool last);
  [[nodiscard]] bool canOpen() const;
  // Takes no more streams, and ends once the open ones have. A server tells its client so.
  void retire();

  // Tells the peer why, in a GOAWAY, and makes run() end.
  void shutDown(std::string reason);

  [[nodiscard]] size_t streamCount() const { return streams_.size(); }
  [[nodiscard]] size_t foregroundStreamCount() const {
    return streams_.size() - backgroundStreams_;
  }
  // The least of the last few pings; zero before the first is answered.
  [[nodiscard]] Duration roundTrip() const { return roundTrip_.recent(); }
  // The bytes of its foreground streams so far, both ways, and of the others.
  [[nodiscard]] uint64_t backgroundCarried() const { return backgroundCarried_; }
  [[nodiscard]] uint64_t dataCarried() const { return dataCarried_; }
  // Nothing until the peer's first SETTINGS, and zero if they lack it.
  [[nodiscard]] std::optional<uint32_t> ownSettingOfPeer() const { return ownSettingOfPeer_; }
  // By the peer's last ping. Zero if it does not tell its time.
  [[nodiscard]] std::chrono::seconds clockOfPeerAhead() const { return clockOfPeerAhead_; }
  // Notified at those SETTINGS, at a ping or its answer, and as a stream or the session comes or
  // goes.
  Signal& progressed() { return progressed_; }
  // Not to be read or written.
  [[nodiscard]] Stream& transport() const { return *transport_; }

 private:
  friend class Http2Stream;
  friend struct Http2Callbacks;

  Task<Error> readFrames();
  Result<> receive(std::string_view input);
  void handOverStreams();
  Task<Error> writeFrames();
  Task<Error> watchPeer();
  Result<Bytes> collectFrames();
  void noteDeadline(Clock::time_point deadline);
  [[nodiscard]] bool isSpent() const;
  void ping();
  void noteCarried(Http2Stream* stream, size_t size);
  void notePing(std::string_view payload);
  void notePong();
  void noteSettings(uint32_t ownSetting);
  void noteEnd(Error why);
  void closeStreams(const Error& why);

  Result<> respond(Http2Stream& stream, const Response& response, bool last);
  void resumeSending(Http2Stream& stream);
  void sendTrailers(const Http2Stream& stream);
  void limitSilence(Duration silence);
  void grantCredit(Http2Stream& stream, size_t consumed);
  void reset(Http2Stream& stream);
  void forget(Http2Stream& stream);
  [[nodiscard]] Http2Stream* find(int32_t id) const;

  std::unique_ptr<Stream> transport_;
  Http2Limits limits_;
  Acceptor acceptor_;
  nghttp2_session* session_ = nullptr;
  std::optional<Error> ending_;  // The first sign of why the connection will end.
  bool shutDown_ = false;
  enum class Retirement : uint8_t { None, Announced, Final } retirement_ = Retirement::None;

  std::unordered_map<int32_t, Http2Stream*> streams_;
  std::vector<std::unique_ptr<Http2Stream>> arriving_;
  uint32_t windowBudget_;
  LongValues longValues_;
  size_t headBytes_ = 0;       // Of all its streams.
  size_t unfinishedHead_ = 0;  // As the transport was last told.

  Clock::time_point nextDeadline_;
  Signal deadlineCameCloser_;

  Signal sendable_;
  Bytes batch_;
  size_t batchLimit_ = Bytes::kBatch;

  Clock::time_point lastHeard_ = Clock::now();
  Clock::time_point lastSent_ = lastHeard_;
  Clock::time_point lastBusy_ = lastHeard_;
  Signal* pingDue_ = nullptr;  // While watchPeer() waits for it.
  RoundTrip roundTrip_;
  uint32_t pingsSent_ = 0;
  uint32_t pingsAnswered_ = 0;
  uint32_t backgroundStreams_ = 0;
  uint64_t dataCarried_ = 0;
  uint64_t backgroundCarried_ = 0;
  std::optional<uint32_t> ownSettingOfPeer_;
  std::chrono::seconds clockOfPeerAhead_{};
  Signal progressed_;
};

}  // namespace postern::http
