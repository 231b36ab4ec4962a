#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "async/concurrency.h"

namespace postern {

// A Latch that any loop may open, and any may wait for.
class SharedLatch {
 public:
  void open();
  Task<> wait();

 private:
  struct Waiting {
    Loop* loop;
    std::weak_ptr<Latch> latch;
  };

  std::mutex mutex_;
  bool isOpen_ = false;
  std::list<Waiting> waiting_;
};

}  // namespace postern
