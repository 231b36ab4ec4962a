#pragma once

#include <atomic>
#include <map>
#include <memory>

#include "async/concurrency.h"
#include "base/address.h"
#include "net/stream.h"

namespace postern {

class UnauthenticatedConnection;

// What counts as one address: an IPv6 host usually has a whole /64.
Ip originOf(const Ip& address);

// Bounds the memory, and the share of the loop, of connections that have not shown who they are.
// When it is full, the address that holds the most loses its heaviest connection, or else its
// oldest. To refuse the newest instead would let anyone keep others out by holding connections
// open.
class PreAuthLimiter {
 public:
  // About what one costs, with its TLS and HTTP/2 state.
  static constexpr size_t kConnectionWeight = size_t{64} * 1024;
  static constexpr size_t kReadsPerTurn = 16;

  // Of all loops' limiters.
  struct Totals {
    std::atomic<size_t> present = 0;
    std::atomic<size_t> leaving = 0;  // Evicted, and their connections have yet to be dropped.
  };

  // It must outlive its unauthenticated connections.
  PreAuthLimiter(size_t connections, Totals& everywhere)
      : capacity_(connections * kConnectionWeight), everywhere_(everywhere) {}

  // False if it is empty.
  bool evictOne();

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] uint64_t evicted() const { return evicted_; }

 private:
  friend class UnauthenticatedConnection;
  // The lowest is the first to go. Its parts are a weight's order, and then the turn of arrival.
  using Rank = std::pair<ptrdiff_t, uint64_t>;
  using OriginRank = std::pair<ptrdiff_t, Rank>;
  struct Origin {
    size_t weight = 0;
    uint64_t lastRound = 0;  // In which one of them reads.
    std::map<Rank, UnauthenticatedConnection*> members;

    [[nodiscard]] OriginRank rank() const;
  };
  using Origins = std::map<Ip, Origin>;

  Task<> untilTurnOf(Origin& origin);
  Task<> callReaders();

  size_t capacity_;
  Totals& everywhere_;
  size_t size_ = 0;
  size_t weight_ = 0;
  uint64_t arrived_ = 0;
  uint64_t evicted_ = 0;
  Origins origins_;
  std::map<OriginRank, UnauthenticatedConnection*> nextToGo_;  // One of each origin.

  // By round. An origin has one reader in each, so a newcomer overtakes another origin's crowd.
  std::multimap<uint64_t, Latch*> readers_;
  uint64_t round_ = 0;
  TaskSet calling_;
};

// A connection that a PreAuthLimiter counts, until it has shown who it is.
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
  Task<> untilEvicted();

  // The stream, with reads that take turns with the limiter's other connections. This must
  // outlive it.
  std::unique_ptr<Stream> paced(std::unique_ptr<Stream> stream);

 private:
  friend class PreAuthLimiter;
  class Paced;

  [[nodiscard]] PreAuthLimiter::Rank rank() const;
  void weigh(size_t weight);

  PreAuthLimiter& limiter_;
  PreAuthLimiter::Origins::iterator origin_;  // Until it has left.
  uint64_t arrival_;
  size_t weight_ = 0;
  bool hasLeft_ = false;
  bool wasEvicted_ = false;
  Signal evicted_;
};

}  // namespace postern
