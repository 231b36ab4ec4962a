#pragma once

#include <list>

#include "async/concurrency.h"
#include "net/stream.h"

namespace postern {

// Keeps track of streams to targets, so that a process that must stop can choose when to cut them.
// A pooled connection never ends by itself, and a cut is harmless only between two requests.
class StreamDrainer {
 public:
  // The result must be destroyed before the drainer is.
  std::unique_ptr<Stream> watch(std::unique_ptr<Stream> target);
  Task<> untilNone() { return open_.untilNone(); }
  // For up to two seconds: fails each stream's reads once its target has had the last word and both
  // have been quiet, for a while that gets ever shorter.
  Task<> cutWhenQuiet();

 private:
  class Watched;

  std::list<Watched*> streams_;
  WaitGroup open_;
};

}  // namespace postern
