#include "gateway/pod_streams/egress_dials.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

namespace postern::gateway::pod_streams {
namespace {

// The API server dials at once, and a dial takes at most 15 s.
constexpr Duration kLongestCollection = 30s;
constexpr size_t kMostCandidates = 1024;
// Far longer than the API server takes to end a response whose dial was cut.
constexpr Duration kTimeToReact = 10s;

constexpr char kTlsHandshake = 0x16;
constexpr size_t kTailSize = 32;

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
    if (isUnwritable_) noteCut();
  }

  Task<Result<Bytes>> read() override {
    auto bytes = co_await target_->read();
    if (!bytes) noteCut();
    if (bytes && bytes->empty()) hasEnded_ = true;
    if (bytes && dial_) {
      tail_ += bytes->view().substr(bytes->size() - std::min(bytes->size(), kTailSize));
      tail_.erase(0, tail_.size() - std::min(tail_.size(), kTailSize));
    }
    co_return bytes;
  }

  Task<Result<>> write(Bytes bytes) override {
    const bool isNew = !std::exchange(isUsed_, true);
    if (isNew && bytes.view().starts_with(kTlsHandshake)) dial_ = std::make_shared<Dial>(node_);
    if (dial_ && offeredUpTo_ != owner_.newest_)
      offeredUpTo_ = owner_.offer(dial_, offeredUpTo_, isNew);
    auto written = co_await target_->write(std::move(bytes));
    isUnwritable_ = isUnwritable_ || !written;
    co_return written;
  }

  Task<Result<>> closeWrite() override {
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
  void noteCut() {
    if (!dial_ || std::exchange(hasEnded_, true) || endsWithAlert(tail_)) return;
    const std::lock_guard lock(owner_.mutex_);
    dial_->cut = Clock::now();
  }

  EgressDials& owner_;
  std::unique_ptr<Stream> target_;
  std::string node_;
  std::shared_ptr<Dial> dial_;  // Null unless it speaks TLS, as one to a kubelet does.
  uint64_t offeredUpTo_ = 0;
  std::string tail_;
  bool isUsed_ = false;
  bool isUnwritable_ = false;
  bool hasEnded_ = false;  // On either side, and the API server then closes both ways.
};

std::unique_ptr<Stream> EgressDials::watch(std::unique_ptr<Stream> target, std::string node) {
  return std::make_unique<Watched>(*this, std::move(target), std::move(node));
}

uint64_t EgressDials::offer(const std::shared_ptr<Dial>& dial, uint64_t after, bool isNew) {
  const auto now = Clock::now();
  const std::lock_guard lock(mutex_);
  while (!collecting_.empty() && collecting_.begin()->second->collectsUntil_ < now) {
    collecting_.erase(collecting_.begin());
  }
  for (auto entry = collecting_.upper_bound(after); entry != collecting_.end(); ++entry) {
    Candidates& some = *entry->second;
    if (!some.node_.empty() && !dial->node.empty() && some.node_ != dial->node) continue;
    if ((isNew || !some.onlyNew_) && some.dials_.size() < kMostCandidates)
      some.dials_.push_back(dial);
  }
  return newest_;
}

EgressDials::Candidates::Candidates(EgressDials& dials, bool onlyNew, std::string node)
    : owner_(dials),
      onlyNew_(onlyNew),
      node_(std::move(node)),
      collectsUntil_(Clock::now() + kLongestCollection) {
  const std::lock_guard lock(owner_.mutex_);
  number_ = ++owner_.newest_;
  owner_.collecting_[number_] = this;
}

void EgressDials::Candidates::stopCollecting() {
  if (number_ == 0) return;
  const std::lock_guard lock(owner_.mutex_);
  owner_.collecting_.erase(std::exchange(number_, 0));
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

Result<> EgressDials::Candidates::checkWhole() const {
  const std::lock_guard lock(owner_.mutex_);
  if (std::ranges::none_of(dials_, [this](const auto& dial) { return dial->cut > outlived_; })) {
    return {};
  }
  return fail(Fault::Broken, "the connection to the pod's node was cut");
}

}  // namespace postern::gateway::pod_streams
