#include "gateway/pod_streams/egress_dials.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "base/scope_exit.h"

namespace postern::gateway::pod_streams {
namespace {

// The API server dials at once, and a dial takes at most 15 s.
constexpr Duration kLongestCollection = 30s;
constexpr size_t kMostCandidates = 1024;
// Far longer than the API server takes to end a response whose dial was cut.
constexpr Duration kTimeToReact = 10s;
// A connection ends right behind its alert. Two bytes of data look the same, but need not be last.
constexpr Duration kLongestWaitAfterAlert = 1s;

// The API server closes an HTTP/2 connection only when it has long been idle, or for want of a
// pong. So there a shorter silence tells enough.
constexpr Duration kLongSilenceInHttp2 = 3s;
constexpr std::string_view kOffersHttp2 = "\x02h2\x08http/1.1";

constexpr char kTlsHandshake = 0x16;
constexpr size_t kTailSize = 32;

Error cutError() { return {Fault::Broken, "the connection to the pod's node was cut"}; }

// Whether the last TLS record is an alert, such as close_notify. TLS 1.3 hides that, but its
// length gives it away.
bool endsWithAlert(std::string_view tail) {
  using namespace std::string_view_literals;
  const auto endsWithRecord = [tail](std::string_view header) {
    const size_t size = header.size() + static_cast<size_t>(header.back());
    return tail.size() >= size && tail.substr(tail.size() - size).starts_with(header);
  };
  return endsWithRecord("\x17\x03\x03\x00\x13"sv) || endsWithRecord("\x15\x03\x03\x00\x12"sv) ||
         endsWithRecord("\x15\x03\x03\x00\x1a"sv);
}

}  // namespace

// Under the mutex.
struct EgressDials::Dial {
  std::string node;
  std::optional<Clock::time_point> cut;
};

class EgressDials::Watched final : public Stream {
 public:
  Watched(EgressDials& owner, std::unique_ptr<Stream> target, std::string node)
      : owner_(owner), target_(std::move(target)), node_(std::move(node)) {}
  Watched(const Watched&) = delete;
  Watched& operator=(const Watched&) = delete;
  ~Watched() override {
    noteIfGivenUp();
    if (isUnwritable_) noteEnd();
  }

  Task<Result<Bytes>> read() override {
    const auto start = Clock::now();
    isReading_ = true;
    // A relay cancels the read as soon as the API server has gone.
    bool isCancelled = true;
    const ScopeExit leave([&] {
      if (isCancelled) noteIfGivenUp();
      isReading_ = false;
    });
    auto bytes = co_await target_->read();
    isCancelled = false;
    if (isHttp2_ && timeUnanswered() >= kLongSilenceInHttp2) lateAnswer_ = Clock::now();
    unansweredSince_.reset();
    // The kernel closes a dead kubelet's connections in order, but only a live one sends an alert.
    if (!bytes || bytes->empty()) {
      noteEnd(Clock::now() - start);
    } else if (dial_) {
      tail_ += bytes->view().substr(bytes->size() - std::min(bytes->size(), kTailSize));
      tail_.erase(0, tail_.size() - std::min(tail_.size(), kTailSize));
    }
    co_return bytes;
  }

  Task<Result<>> write(Bytes bytes) override {
    const bool isNew = !std::exchange(isUsed_, true);
    lastWrite_ = Clock::now();
    if (isNew) firstWrite_ = lastWrite_;
    if (isNew) isHttp2_ = bytes.view().contains(kOffersHttp2);
    if (isReading_ && !unansweredSince_) unansweredSince_ = lastWrite_;
    if (isNew && bytes.view().starts_with(kTlsHandshake)) dial_ = std::make_shared<Dial>(node_);
    if (dial_ && offeredUpTo_ != owner_.newest_)
      offeredUpTo_ = owner_.offer(dial_, offeredUpTo_, isNew);
    auto written = co_await target_->write(std::move(bytes));
    isUnwritable_ = isUnwritable_ || !written;
    co_return written;
  }

  Task<Result<>> closeWrite() override {
    noteIfGivenUp();
    hasEnded_ = true;
    return target_->closeWrite();
  }

  Task<Error> untilUnwritable() override {
    Error why = co_await target_->untilUnwritable();
    isUnwritable_ = true;
    co_return why;
  }

  [[nodiscard]] bool hasUndelivered() const override { return target_->hasUndelivered(); }

 private:
  // In an outage the stream is kept, and it is the API server that cuts it, for want of an answer.
  void noteIfGivenUp() {
    const bool isSilent = timeUnanswered() >= (isHttp2_ ? kLongSilenceInHttp2 : kLongSilence);
    const bool wasSilent = lateAnswer_ && Clock::now() - *lateAnswer_ < kLongestWaitForPong;
    if (isSilent || wasSilent) noteEnd(kLongSilence);
  }

  [[nodiscard]] Duration timeUnanswered() const {
    return unansweredSince_ ? Clock::now() - *unansweredSince_ : Duration();
  }

  void noteEnd(Duration waited = {}) {
    // The API server itself reports a dial that was never answered.
    if (!dial_ || std::exchange(hasEnded_, true) || tail_.empty()) return;
    if (endsWithAlert(tail_) && waited < kLongestWaitAfterAlert) return;
    const std::lock_guard lock(owner_.mutex_);
    const auto now = Clock::now();
    dial_->cut = now;
    owner_.cuts_.add({node_, firstWrite_, lastWrite_, now});
  }

  EgressDials& owner_;
  std::unique_ptr<Stream> target_;
  std::string node_;
  std::shared_ptr<Dial> dial_;  // Null unless it speaks TLS, as one to a kubelet does.
  uint64_t offeredUpTo_ = 0;
  Clock::time_point firstWrite_;
  Clock::time_point lastWrite_;
  std::optional<Clock::time_point> unansweredSince_;
  std::optional<Clock::time_point> lateAnswer_;
  std::string tail_;
  bool isHttp2_ = false;
  bool isReading_ = false;
  bool isUsed_ = false;
  bool isUnwritable_ = false;
  bool hasEnded_ = false;  // On either side, and the API server then closes both ways.
};

std::unique_ptr<Stream> EgressDials::watch(std::unique_ptr<Stream> target, std::string node) {
  return std::make_unique<Watched>(*this, std::move(target), std::move(node));
}

Result<json::Object> EgressDials::listCuts(std::string_view node, Clock::time_point since) const {
  const std::lock_guard lock(mutex_);
  return cuts_.encode(node, since, Clock::now());
}

uint64_t EgressDials::offer(const std::shared_ptr<Dial>& dial, uint64_t after, bool isNew) {
  const auto now = Clock::now();
  const std::lock_guard lock(mutex_);
  while (!collecting_.empty() && collecting_.begin()->second->collectsUntil_ < now) {
    collecting_.erase(collecting_.begin());
  }
  for (auto entry = collecting_.upper_bound(after); entry != collecting_.end(); ++entry) {
    Candidates& some = *entry->second;
    if (!mayBeSameNode(some.node_, dial->node)) continue;
    if ((isNew || !some.onlyNew_) && some.dials_.size() < kMostCandidates)
      some.dials_.push_back(dial);
  }
  return newest_;
}

EgressDials::Candidates::Candidates(EgressDials& dials, bool onlyNew, std::string node)
    : owner_(dials),
      onlyNew_(onlyNew),
      node_(std::move(node)),
      collectsUntil_(began_ + kLongestCollection) {
  const std::lock_guard lock(owner_.mutex_);
  number_ = ++owner_.newest_;
  owner_.collecting_[number_] = this;
}

void EgressDials::Candidates::stopCollecting() {
  if (number_ == 0) return;
  const std::lock_guard lock(owner_.mutex_);
  owner_.collecting_.erase(std::exchange(number_, 0));
  collectsUntil_ = std::min(collectsUntil_, Clock::now());
}

// Only waiting counts: behind a slow reader, the end may be on its way for any time.
void EgressDials::Candidates::noteWaitSince(Clock::time_point start) {
  const auto now = Clock::now();
  waited_ += now - start;
  if (waited_ < kTimeToReact) return;
  outlived_ = now - start >= kTimeToReact ? now - kTimeToReact : nextOutlived_;
  nextOutlived_ = now;
  waited_ = {};
}

// Of another server's dial, only the first and the last write are known.
bool EgressDials::Candidates::mayHaveCarried(const Cut& cut) const {
  return mayBeSameNode(node_, cut.node) && cut.at > outlived_ &&
         (onlyNew_ ? cut.firstWrite : cut.lastWrite) >= began_ &&
         cut.firstWrite - cut.uncertainty <= collectsUntil_;
}

Task<Result<>> EgressDials::Candidates::checkWhole() const {
  bool mayBeElsewhere = false;
  {
    const std::lock_guard lock(owner_.mutex_);
    if (std::ranges::any_of(dials_, [this](const auto& dial) { return dial->cut > outlived_; }))
      co_return fail(cutError());
    // A dial here may be another request's, so it proves nothing once some have gone elsewhere.
    if (dials_.empty()) owner_.hasSeenDialElsewhere_ = true;
    mayBeElsewhere = owner_.hasSeenDialElsewhere_;
  }
  if (!owner_.askPeers_) co_return {};
  const PeerCuts heard = co_await owner_.askPeers_(node_, outlived_);
  if (std::ranges::any_of(heard.cuts, [this](const Cut& cut) { return mayHaveCarried(cut); }))
    co_return fail(cutError());
  // Or one server's death would fail the requests of those whose API servers never dial through it.
  if (!heard.unanswered || !mayBeElsewhere) co_return {};
  co_return heard.unanswered->within("the connection to the pod's node may have been cut");
}

}  // namespace postern::gateway::pod_streams
