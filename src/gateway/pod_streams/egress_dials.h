#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/time.h"
#include "gateway/pod_streams/cut_log.h"
#include "net/stream.h"

namespace postern::gateway::pod_streams {

// The API server gives a dial up when its ping has had no answer for 15 s.
constexpr Duration kLongSilence = 10s;
// It may do so although bytes have come meanwhile, if the answer is behind more of them.
constexpr Duration kLongestWaitForPong = 45s;

// What the other servers know of cuts to one node since some time. They may tell of more.
struct PeerCuts {
  std::vector<Cut> cuts;
  std::optional<Error> unanswered;  // Why one of them could not tell.
};
using AskPeers = std::function<Task<PeerCuts>(const std::string& node, Clock::time_point since)>;

// When its connection to a kubelet is cut, the API server ends `logs`, and a WebSocket's `exec`, as
// if they were whole. That connection comes through the egress socket, so Postern knows better.
// It is encrypted, and only its node and its timing tie it to a request. All loops share this.
class EgressDials {
  struct Dial;

 public:
  // The dials that may carry one request: those to its node that are written to as it begins.
  class Candidates {
   public:
    // With `onlyNew`, a dial that was in use before is none. An empty node is any.
    Candidates(EgressDials& dials, bool onlyNew, std::string node = {});
    Candidates(const Candidates&) = delete;
    Candidates& operator=(const Candidates&) = delete;
    ~Candidates() { stopCollecting(); }

    void stopCollecting();
    // For each read of the response. A cut that the response has long outlived was another's.
    void noteWaitSince(Clock::time_point start);
    // An error if one of them was cut, here or at another server. Call it once the API server has
    // ended its response: a server notes a cut before it passes it on, so all know by then.
    [[nodiscard]] Task<Result<>> checkWhole() const;

   private:
    friend class EgressDials;

    [[nodiscard]] bool mayHaveCarried(const Cut& cut) const;

    EgressDials& owner_;
    bool onlyNew_;
    std::string node_;
    uint64_t number_;
    Clock::time_point began_ = Clock::now();
    Clock::time_point collectsUntil_;
    std::vector<std::shared_ptr<const Dial>> dials_;  // Under the owner's mutex.

    Clock::time_point outlived_ = began_;
    Clock::time_point nextOutlived_ = began_;
    Duration waited_{};  // Since nextOutlived_.
  };

  // For a dial to a kubelet, whose node is empty if it is not known. The result must be destroyed
  // before this object is.
  std::unique_ptr<Stream> watch(std::unique_ptr<Stream> target, std::string node);

  // Before any request is served.
  void usePeers(AskPeers ask) { askPeers_ = std::move(ask); }
  // For another server, which reads it with CutLog::decode.
  [[nodiscard]] Result<json::Object> listCuts(std::string_view node, Clock::time_point since) const;

 private:
  class Watched;

  // Gives the newest number that the dial has now been offered to.
  uint64_t offer(const std::shared_ptr<Dial>& dial, uint64_t after, bool isNew);

  AskPeers askPeers_;
  mutable std::mutex mutex_;
  CutLog cuts_;
  bool hasSeenDialElsewhere_ = false;  // A request has ended that no dial here can have carried.
  std::map<uint64_t, Candidates*> collecting_;
  std::atomic<uint64_t> newest_ = 0;
};

}  // namespace postern::gateway::pod_streams
