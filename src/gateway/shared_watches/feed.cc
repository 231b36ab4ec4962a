#include "gateway/shared_watches/feed.h"

#include <algorithm>
#include <utility>

#include "base/scope_exit.h"
#include "net/gzip.h"

namespace postern::gateway::shared_watches {
namespace {

// As the API server does.
constexpr size_t kLargestPlainList = size_t{128} * 1024;
// A snapshot is used for this many times as long as it took to encode, so that encoding cannot
// fill a thread while a large collection changes.
constexpr int kReuseOfSnapshot = 10;
constexpr size_t kCopiedInTurn = size_t{1} << 20;
constexpr Duration kFirstPauseOfRounds = 100ms;
constexpr Duration kLongestPauseOfRounds = 2s;

std::unexpected<Error> cannotAnswer() { return fail(Fault::Unavailable, "it is not in the store"); }

}  // namespace

Task<Result<Start>> Feed::start(const Read& read, bool isHeadSent) {
  using enum Read::Kind;
  CO_TRY(co_await reflector_.untilCurrent());
  Start start{reflector_.listed().collection.type, reflector_.listed().warnings};
  if (read.kind == List) {
    CO_TRY_ASSIGN(start.snapshot, co_await snapshot(Form::List, read.version));
    start.isGzipped = read.takesGzip && start.snapshot->bytes.size() > kLargestPlainList;
    if (start.isGzipped) {
      CO_TRY_ASSIGN(start.snapshot, co_await snapshot(Form::GzippedList, read.version));
    }
    co_return start;
  }
  const bool mayStream = isKnownToStream_ && read.version <= reflector_.listed().collection.version;
  // Until its head is sent a watch holds a seat, and there are too few for a crowd to wait on.
  if (read.kind == StreamingList && mayStream && read.isConsistent && !isHeadSent) co_return start;
  start.events = reflector_.broadcast();
  if (read.kind == StateAndWatch) {
    CO_TRY_ASSIGN(start.snapshot, co_await snapshot(Form::AddedEvents, 0));
  } else if (read.kind == StreamingList && mayStream && !read.isConsistent) {
    CO_TRY_ASSIGN(start.snapshot, co_await snapshot(Form::StreamingList, read.version));
  } else if (read.kind == StreamingList) {
    CO_TRY_ASSIGN(start.snapshot, co_await streamingList());
    if (start.snapshot->version < read.version) co_return cannotAnswer();
  }
  start.after = start.snapshot ? start.snapshot->version : read.version;
  if (!co_await reflector_.cover(start.after) || start.events != reflector_.broadcast())
    co_return cannotAnswer();
  co_return start;
}

Task<Result<SharedSnapshot>> Feed::snapshot(Form form, uint64_t notOlderThan) {
  Encoded& encoded = encoded_.at(std::to_underlying(form));
  while (encoded.isUnderWay) co_await encoded.done.wait();
  CO_TRY(co_await reflector_.untilCurrent());
  const uint64_t version = reflector_.listed().collection.version;
  if (version < notOlderThan) co_return cannotAnswer();
  if (const SharedSnapshot& last = encoded.snapshot) {
    const bool isRecent = last->version < version && Clock::now() < encoded.goodUntil;
    if (last->version == version || (isRecent && last->version >= notOlderThan)) co_return last;
  }
  encoded.snapshot.reset();
  encoded.isUnderWay = true;
  const ScopeExit done([&] {
    encoded.isUnderWay = false;
    encoded.done.notify();
  });
  const auto began = Clock::now();
  CO_TRY_ASSIGN(encoded.snapshot, co_await encode(form));
  encoded.goodUntil = Clock::now() + kReuseOfSnapshot * (Clock::now() - began);
  co_return encoded.snapshot;
}

// The store's items belong to this loop, so the helper gets copies.
Task<Result<SharedSnapshot>> Feed::encode(Form form) {
  const kube::cache::Collection& collection = reflector_.listed().collection;
  const kube::cache::Type type = collection.type;
  const uint64_t version = collection.version;
  std::vector<kube::cache::SharedItem> items;
  size_t size = 0;
  for (const auto& [key, item] : collection.items) size += items.emplace_back(item)->bytes.size();
  if (!memory_.hasRoomForNew(2 * size) || !memory_.hasRoomForSnapshot(size))
    co_return cannotAnswer();
  const Charge working(memory_, 2 * size);
  std::vector<std::string> objects;
  size_t inThisTurn = 0;
  for (const kube::cache::SharedItem& item : items) {
    inThisTurn += objects.emplace_back(item->bytes).size();
    if (inThisTurn < kCopiedInTurn) continue;
    inThisTurn = 0;
    co_await Loop::current().nextTurn();
  }
  auto work = [form, type, version, all = std::move(objects)]() -> Result<std::string> {
    return encodeAs(form, type, version, all);
  };
  CO_TRY_ASSIGN(std::string bytes,
                size <= kLargestPlainList ? work() : co_await encoder_.run(std::move(work)));
  co_return std::make_shared<const Snapshot>(memory_, version, std::move(bytes));
}

std::string Feed::encodeAs(Form form, const kube::cache::Type& type, uint64_t version,
                           const std::vector<std::string>& objects) {
  using kube::cache::Event;
  if (form == Form::List || form == Form::GzippedList) {
    const std::string list =
        kube::cache::List::encode(type, version, {objects.begin(), objects.end()});
    return form == Form::List ? list : gzipped(list);
  }
  std::string frames;
  for (const std::string& one : objects) frames += Event::encode("ADDED", type, one);
  if (form == Form::StreamingList)
    frames += Event::bookmark(type, version, /*endsInitialEvents=*/true);
  return frames;
}

// A list that begins after a caller has asked is consistent for that caller, so all who are
// waiting can share the next one.
Task<Result<SharedSnapshot>> Feed::streamingList() {
  if (Clock::now() < refusesToStreamUntil_) co_return cannotAnswer();
  if (!nextRound_) nextRound_ = std::make_shared<Round>();
  const std::shared_ptr<Round> round = nextRound_;
  if (rounds_.size() == 0) rounds_.spawn(streamInRounds());
  co_await round->done.wait();
  co_return round->listed;
}

Task<> Feed::streamInRounds() {
  for (Duration pause = kFirstPauseOfRounds; nextRound_;
       pause = std::min(2 * pause, kLongestPauseOfRounds)) {
    {
      const std::shared_ptr<Round> round = std::exchange(nextRound_, nullptr);
      round->listed = co_await upstream_.streamList();
      isKnownToStream_ = round->listed.has_value();
      if (!round->listed && round->listed.error().fault == Fault::Invalid)
        refusesToStreamUntil_ = Clock::now() + 1min;
      round->done.open();
    }
    co_await sleepFor(pause);
  }
}

void Feed::trim() {
  reflector_.trim();
  for (Encoded& encoded : encoded_) encoded.snapshot.reset();
}

}  // namespace postern::gateway::shared_watches
