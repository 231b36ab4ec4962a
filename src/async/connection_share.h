#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "async/fair_share.h"

namespace postern {

// What one connection holds of the pools that all connections share. To lose a slot in any of them
// is to lose the connection, which frees all that it holds at once.
class ConnectionShare {
 public:
  // Memory is taken from its pool in blocks, so that most requests need no lock.
  static constexpr size_t kBlock = size_t{64} * 1024;

  // All three must outlive it. `refusals` counts the connections that get no slot.
  ConnectionShare(FairShare& connections, FairShare& memoryBlocks, std::atomic<uint64_t>& refusals)
      : connections_(connections), memoryBlocks_(memoryBlocks), refusals_(refusals) {}

  // Takes a slot for the connection itself. False if the holder has its share.
  bool claim(FairShare::Holder holder);
  [[nodiscard]] bool hasSlot() const { return slot_ != nullptr; }

  // Memory that is held for it, which counts once it has a slot. False if that is past its share,
  // which displaces it. The bytes are to be put down either way.
  bool carry(size_t bytes);
  void putDown(size_t bytes);

  // Its owner is to drop the connection once this opens.
  [[nodiscard]] const std::shared_ptr<Latch>& displaced() const { return displaced_; }

 private:
  FairShare& connections_;
  FairShare& memoryBlocks_;
  std::atomic<uint64_t>& refusals_;
  std::shared_ptr<Latch> displaced_ = std::make_shared<Latch>();
  FairShare::Holder holder_;
  std::unique_ptr<FairShare::Slot> slot_;
  std::vector<std::unique_ptr<FairShare::Slot>> blocks_;
  size_t bytes_ = 0;
  bool wasRefused_ = false;
};

}  // namespace postern
