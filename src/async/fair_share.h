#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "async/concurrency.h"
#include "base/error.h"

namespace postern {

// A fixed number of slots that all loops share. One holder may take them all while nobody else
// wants any. Once all are taken, a newcomer displaces the newest slot of whoever holds the most, so
// the shares tend to be equal (max-min fairness). FairQueue is for work that can wait instead.
class FairShare {
  struct Account;

 public:
  struct Holder {
    std::string name;  // As a message would say it.
    // So many of its slots are not counted when it is compared with others.
    ptrdiff_t reserved = 0;
  };

  // Held until it is destroyed, which must be before the pool and its own loop are.
  class Slot {
   public:
    Slot(FairShare& pool, std::weak_ptr<Latch> displaced)
        : pool_(pool), displaced_(std::move(displaced)) {}
    Slot(const Slot&) = delete;
    Slot& operator=(const Slot&) = delete;
    ~Slot();

   private:
    friend class FairShare;

    FairShare& pool_;
    Loop& home_ = Loop::current();
    std::weak_ptr<Latch> displaced_;
    Account* account_ = nullptr;  // Null once it is displaced.
    std::list<Slot*>::iterator place_;
  };

  // `what` names the slots in messages, in the plural.
  FairShare(std::string what, size_t slots, size_t mostForOne = std::numeric_limits<size_t>::max())
      : what_(std::move(what)), slots_(slots), mostForOne_(mostForOne) {}

  // Fault::Busy if the holder has its share. If the slot is displaced, the latch is opened on the
  // caller's loop, and the caller is then to let go of what the slot stood for.
  Result<std::unique_ptr<Slot>> take(const Holder& holder, std::weak_ptr<Latch> displaced);

  // Runs the task in a slot. It is cancelled, with Fault::Busy, if that is displaced.
  template <typename T>
  Task<Result<T>> run(Holder holder, Task<Result<T>> task) {
    const auto displaced = std::make_shared<Latch>();
    CO_TRY_ASSIGN(const auto slot, take(holder, displaced));
    auto giveWay = then<Result<T>>(displaced->wait(), fail(pastShare(holder.name)));
    co_return co_await race(std::move(task), std::move(giveWay));
  }

 private:
  struct Account {
    const std::string* name = nullptr;
    ptrdiff_t excess = 0;  // What it holds, less what is reserved for it.
    std::list<Slot*> slots;
  };

  [[nodiscard]] Error pastShare(const std::string& holder) const;
  void displaceFrom(Account& account, const std::string& newcomer);
  void release(Slot& slot);
  void rerank(Account& account, ptrdiff_t change);

  const std::string what_;
  const size_t slots_;
  const size_t mostForOne_;

  std::mutex mutex_;
  std::map<std::string, Account> accounts_;  // Of those that hold any.
  std::set<std::pair<ptrdiff_t, Account*>> byExcess_;
  size_t taken_ = 0;
  uint64_t displacements_ = 0;
};

}  // namespace postern
