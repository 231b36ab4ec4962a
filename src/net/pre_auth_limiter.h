#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "async/shared_latch.h"
#include "base/address.h"
#include "net/read_pacer.h"
#include "net/stream.h"

namespace postern {

class UnauthenticatedConnection;

// What counts as one address: an IPv6 host usually has a whole /64.
Ip originOf(const Ip& address);

// Bounds the memory of all loops' connections that have not shown who they are. When it is full,
// the address that holds the most loses its heaviest connection, or else its oldest. To refuse the
// newest instead would let anyone keep others out by holding connections open.
class PreAuthLimiter {
 public:
  // About what one costs, with its TLS and HTTP/2 state.
  static constexpr size_t kConnectionWeight = size_t{64} * 1024;

  // It must outlive its unauthenticated connections.
  explicit PreAuthLimiter(size_t connections) : capacity_(connections * kConnectionWeight) {}

  // Evicts until at most `most` of the `open` connections, of any kind, are staying. False if it
  // has none left to evict.
  bool makeRoom(const std::atomic<size_t>& open, size_t most);

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] uint64_t evicted() const { return evicted_; }

 private:
  friend class UnauthenticatedConnection;
  // The lowest is the first to go. Its parts are a weight's order, and then the turn of arrival.
  using Rank = std::pair<ptrdiff_t, uint64_t>;
  using OriginRank = std::pair<ptrdiff_t, Rank>;
  struct Origin {
    size_t weight = 0;
    std::map<Rank, UnauthenticatedConnection*> members;

    [[nodiscard]] OriginRank rank() const;
  };
  using Origins = std::map<Ip, Origin>;

  // With the lock held, and not when it is empty.
  void evictOne();

  const size_t capacity_;

  std::mutex mutex_;
  std::atomic<size_t> size_ = 0;
  std::atomic<uint64_t> evicted_ = 0;
  size_t leaving_ = 0;  // Evicted, and their connections have yet to be dropped.
  size_t weight_ = 0;
  uint64_t arrived_ = 0;
  Origins origins_;
  std::map<OriginRank, UnauthenticatedConnection*> nextToGo_;  // One of each origin.
};

// A connection that a PreAuthLimiter counts, until it has shown who it is. Any loop may evict it.
class UnauthenticatedConnection {
 public:
  UnauthenticatedConnection(PreAuthLimiter& limiter, const Ip& address);
  UnauthenticatedConnection(const UnauthenticatedConnection&) = delete;
  UnauthenticatedConnection& operator=(const UnauthenticatedConnection&) = delete;
  ~UnauthenticatedConnection();

  // Once a balancer has said whose connection it is. Only before paced().
  void moveTo(const Ip& address);
  // Once it has shown who it is. Nothing is counted or slowed after that.
  void leave();
  [[nodiscard]] bool hasLeft() const { return hasLeft_; }

  // Memory that is held for it, besides the connection's own.
  void carry(size_t bytes);
  void putDown(size_t bytes);

  // Its owner is then to drop the connection.
  Task<> untilEvicted() { return evicted_.wait(); }

  // The stream, with reads that take turns until it has left. This and the pacer must outlive it.
  std::unique_ptr<Stream> paced(std::unique_ptr<Stream> stream, ReadPacer& pacer);

 private:
  friend class PreAuthLimiter;
  class Paced;

  // These need the limiter's lock held.
  [[nodiscard]] PreAuthLimiter::Rank rank() const;
  void weigh(size_t weight);
  void grow(size_t bytes);
  void quit();

  PreAuthLimiter& limiter_;
  Ip originAddress_;
  PreAuthLimiter::Origins::iterator origin_;  // Until it has left.
  uint64_t arrival_ = 0;
  size_t weight_ = 0;
  std::atomic<bool> hasLeft_ = false;
  std::atomic<bool> wasEvicted_ = false;
  SharedLatch evicted_;
};

}  // namespace postern
