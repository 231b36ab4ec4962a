#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "async/helper_pool.h"
#include "gateway/shared_watches/reflector.h"

namespace postern::gateway::shared_watches {

// What a worker needs in order to answer a read.
struct Start {
  kube::cache::Type type;
  std::vector<std::string> warnings;
  SharedSnapshot snapshot;  // What the body begins with, if anything.
  bool isGzipped = false;
  // For a watch. A streaming list that has neither is to be asked for again, after its head.
  std::shared_ptr<Broadcast> events;
  uint64_t after = 0;
};

// Answers the reads of one question. A read that it fails goes to the API server.
class Feed {
 public:
  // The first three must outlive it.
  Feed(kube::Api& api, Memory& memory, HelperPool& encoder, Question question)
      : memory_(memory), encoder_(encoder), upstream_(api, memory, std::move(question)) {}

  Task<Result<Start>> start(const Read& read, bool isHeadSent);
  // Lets go of what has aged.
  void trim();

  [[nodiscard]] long watchers() const { return reflector_.watchers(); }
  [[nodiscard]] size_t upstreamWatches() const { return reflector_.upstreamWatches(); }

 private:
  enum class Form : uint8_t { List, GzippedList, AddedEvents, StreamingList };
  struct Encoded {
    SharedSnapshot snapshot;
    Clock::time_point goodUntil;  // Even once it is out of date.
    bool isUnderWay = false;
    Signal done;
  };
  struct Round {
    Result<SharedSnapshot> listed;
    Latch done;
  };

  Task<Result<SharedSnapshot>> snapshot(Form form, uint64_t notOlderThan);
  Task<Result<SharedSnapshot>> encode(Form form);
  static std::string encodeAs(Form form, const kube::cache::Type& type, uint64_t version,
                              const std::vector<std::string>& objects);
  Task<Result<SharedSnapshot>> streamingList();
  Task<> streamInRounds();

  Memory& memory_;
  HelperPool& encoder_;
  Upstream upstream_;
  Reflector reflector_{upstream_, memory_};
  std::array<Encoded, 4> encoded_;  // By Form.

  bool isKnownToStream_ = false;
  Clock::time_point refusesToStreamUntil_;
  std::shared_ptr<Round> nextRound_;
  TaskSet rounds_;
};

}  // namespace postern::gateway::shared_watches
