#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include "async/concurrency.h"
#include "async/single_writer.h"
#include "gateway/shared_watches/event_log.h"

namespace postern::gateway::shared_watches {

// Takes one question's events from the loop that reads them to the watchers on every worker.
class Broadcast {
 public:
  // One worker's watchers, each of which holds it.
  class Audience : public std::enable_shared_from_this<Audience> {
   public:
    Audience() { waking_.spawn(keepWaking()); }

    Signal changed;

   private:
    friend class Broadcast;
    Task<> keepWaking();

    bool hasNews_ = false;
    Signal news_;
    TaskSet waking_;
  };

  // The calling loop's.
  std::shared_ptr<Audience> audience();
  // After a change of the log. It costs one post to each worker that has a watcher.
  void announce();

  SingleWriter<EventLog> log;

 private:
  std::mutex mutex_;
  std::map<Loop*, std::weak_ptr<Audience>> audiences_;
};

}  // namespace postern::gateway::shared_watches
