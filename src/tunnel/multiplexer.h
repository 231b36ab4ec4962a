#pragma once

#include <unordered_map>

#include "async/concurrency.h"
#include "net/send_queue.h"
#include "tunnel/dialer.h"

namespace postern::tunnel {

// Numbered streams on one link, for protocols with no half-close and no flow control that can be
// relied on. It makes them Streams as far as they can be: docs/reference/tunnels.md says how. A
// subclass adds the framing.
class Multiplexer {
 public:
  static constexpr size_t kStreamCap = size_t{16} << 20;
  static constexpr size_t kLinkCap = size_t{64} << 20;
  static constexpr Duration kLinger = 10s;

  // `peer` is for the log. After closeWrite(), a stream's answer is cut once it has been silent for
  // `linger`, or at once if that is zero. The link must outlive this object; its streams need not
  // die with it.
  Multiplexer(Stream& link, std::string peer, Duration linger);
  Multiplexer(const Multiplexer&) = delete;
  Multiplexer& operator=(const Multiplexer&) = delete;
  virtual ~Multiplexer();

  // Moves frames until the link ends, and says why it did.
  Task<Error> run();
  void shutDown(Error why);
  [[nodiscard]] size_t streamCount() const { return channels_.size(); }

 protected:
  virtual Result<> receive(Bytes input) = 0;
  virtual void sendData(int64_t id, std::string_view data) = 0;
  // With no text, for a clean end.
  virtual void sendClose(int64_t id, std::string_view failure) = 0;
  virtual void sendPause(int64_t /*id*/, bool /*paused*/) {}
  virtual void sendGoodbye(std::string_view /*reason*/) {}

  // Whether another stream may be opened, when so many more are on their way.
  [[nodiscard]] Result<> checkRoom(size_t opening = 0);
  // The id must be new.
  std::unique_ptr<Stream> open(int64_t id);
  [[nodiscard]] bool has(int64_t id) const { return channels_.contains(id); }
  [[nodiscard]] bool isLive(int64_t id) const { return findLive(id) != nullptr; }
  // These ignore an id that is unknown, or whose stream has ended.
  void deliver(int64_t id, std::string_view data);
  void notePause(int64_t id, bool paused);
  void noteClose(int64_t id, Result<> outcome);
  void abort(int64_t id, Error why);
  // The streams that have not ended, and were opened before then.
  [[nodiscard]] std::vector<int64_t> liveIds(Clock::time_point openedBefore) const;

  SendQueue& sendQueue() { return sendQueue_; }
  [[nodiscard]] const std::string& peer() const { return peer_; }
  // Only after shutDown().
  [[nodiscard]] const Error& ending() const { return ending_.value(); }

 private:
  class Channel;

  Task<Error> serve();
  Task<Error> readLink();
  Task<> keepPaceWith(int64_t id);
  [[nodiscard]] Channel* findLive(int64_t id) const;
  [[nodiscard]] bool isCrowding(const Channel& channel) const;
  [[nodiscard]] bool hasBusyNeighbour(const Channel& channel, Clock::time_point now) const;
  [[nodiscard]] size_t pauseMark() const;
  void noteTaken(Channel& channel, size_t count);
  void resume(Channel& channel);
  void close(Channel& channel, Result<> outcome);
  void closeAfterLastByte(Channel& channel);
  void overflow(Channel& channel);

  Stream& link_;
  std::string peer_;
  Duration linger_;
  SendQueue sendQueue_{link_};
  std::unordered_map<int64_t, Channel*> channels_;
  size_t held_ = 0;  // By all of them.
  std::optional<int64_t> crowding_;

  Clock::time_point lastDial_;
  Signal taken_;
  std::optional<Error> ending_;
  Latch ended_;
};

}  // namespace postern::tunnel
