#include "api_cache/node/watch_body.h"

#include <algorithm>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "async/concurrency.h"
#include "base/text.h"

namespace postern::api_cache {
namespace {

// A client lists again after a watch that ends empty within a second.
constexpr Duration kShortestWatch = 1100ms;
constexpr Duration kLongestHeldWatch = 30min;

class WatchBody final : public Source {
 public:
  WatchBody(const WatchContext& context, Question question, Encoding encoding,
            std::unique_ptr<Source> events)
      : context_(context),
        question_(std::move(question)),
        key_(question_.key()),
        encoding_(encoding),
        events_(std::move(events)),
        position_(parseNumber<uint64_t>(question_.from).value_or(0)) {
    if (question_.wantsInitialEvents) initial_.emplace().lifetime = question_.lifetime();

    countAsWatch();
  }
  WatchBody(const WatchBody&) = delete;
  WatchBody& operator=(const WatchBody&) = delete;
  ~WatchBody() override {
    Entry* entry = context_.store.find(key_);
    if (isCounted_ && entry != nullptr && entry->watches > 0) --entry->watches;
  }

  Task<Result<Bytes>> read() override {
    while (output_.empty() && !hasEnded_) {
      if (!initial_ && viewsVersion_ != context_.views.version()) {
        viewsVersion_ = context_.views.version();
        refreshViews();
        continue;
      }
      auto more = co_await Unless(context_.views.changed(), events_ ? events_->read() : hold());
      if (!more) continue;
      // A streaming list that stops short would hang its client.
      if (!*more && initial_) co_return fail(more->error());
      if (!*more) {
        events_.reset();
      } else if ((*more)->empty()) {
        hasEnded_ = true;
      } else {
        CO_TRY(takeFrames((*more)->view()));
      }
    }
    co_return std::exchange(output_, {});
  }

 private:
  Task<Result<Bytes>> hold() {
    const auto until = [this](Duration age) {
      return sleepFor(std::max(began_ + age - Clock::now(), Duration()));
    };
    co_await until(kShortestWatch);
    co_await race(context_.untilWorthAsking(),
                  until(question_.timeout.value_or(kLongestHeldWatch)));
    co_return Bytes();
  }

  Result<> takeFrames(std::string_view bytes) {
    frames_.add(bytes);
    for (;;) {
      TRY_ASSIGN(const std::string_view frame, frames_.takeFrame());
      if (frame.empty()) return {};
      pass(frame);
    }
  }

  void pass(std::string_view frame) {
    Result<Event> event = Event::parse(encoding_, frame);
    if (!event || event->verb == "ERROR") {
      // What follows cannot be known to go on from what went before.
      if (!event) position_ = 0;
      return output_.append(frame);
    }
    const auto& [type, object] = event->document;
    const std::optional<std::string> view = viewOf(type, object);
    output_.append(view ? Event::encode(event->verb, type, *view) : frame);
    Entry* entry = initial_ ? &*initial_ : context_.store.find(key_);
    if (entry != nullptr && view && event->verb != "DELETED") {
      entry->shown[object.key] = digestOfItem(*view);
    } else if (entry != nullptr) {
      entry->shown.erase(object.key);
    }
    if (initial_) return addInitial(*std::move(event));
    if (position_ != 0) follow(entry, *std::move(event));
  }

  void addInitial(Event event) {
    Entry& entry = initial_.value();
    if (event.endsInitialEvents()) {
      entry.collection.type = event.document.type;
      entry.collection.version = position_ = event.document.object.version;
      context_.store.put(key_, *std::exchange(initial_, std::nullopt));
      std::ignore = question_.mayHold(0);
      countAsWatch();
    } else if (event.verb != "BOOKMARK") {
      initialBytes_ += event.document.object.bytes.size();
      entry.collection.apply(context_.store.pool(), std::move(event));
      if (initialBytes_ <= kLargestAnswer && question_.mayHold(initialBytes_)) return;
      initial_.reset();
      std::ignore = question_.mayHold(0);
      position_ = 0;
      context_.store.erase(key_);
    }
  }

  // Only an event that follows on from the collection's version can be applied to it.
  void follow(Entry* entry, Event event) {
    const uint64_t version = event.document.object.version;
    const uint64_t before = std::exchange(position_, version);
    if (event.verb != "BOOKMARK")
      context_.store.erase(question_.keyOfObject(event.document.object.key));
    if (entry == nullptr || version <= entry->collection.version) return;
    if (before > entry->collection.version || entry->collection.type != event.document.type) {
      hasEnded_ = true;  // The next watch lists it anew.
      return;
    }
    entry->collection.version = version;
    // Not worth a write: a watch from a later version than the saved one begins with a list.
    if (event.verb == "BOOKMARK") return;
    entry->collection.apply(context_.store.pool(), std::move(event));
    context_.store.noteChange(key_);
  }

  void refreshViews() {
    Entry* entry = context_.store.find(key_);
    if (entry == nullptr || position_ == 0) return;
    if (entry->shown.empty() &&
        !context_.views.mayChange(entry->collection.type, question_.caller.isKubelet()))
      return;
    for (const auto& [key, item] : entry->collection.items) {
      if (item->version > position_) continue;  // Its own event is yet to come.
      const std::optional<std::string> view = viewOf(entry->collection.type, *item);
      const std::string digest = view ? digestOfItem(*view) : "";
      const bool isAsShown =
          view ? std::exchange(entry->shown[key], digest) == digest : entry->shown.erase(key) == 0;
      if (isAsShown) continue;
      output_.append(Event::encode("MODIFIED", entry->collection.type,
                                   withVersion(view.value_or(item->bytes), position_)));
    }
  }

  [[nodiscard]] std::optional<std::string> viewOf(const Type& type, const Object& object) const {
    return context_.views.of(type, question_.caller.isKubelet(), object);
  }

  void countAsWatch() {
    Entry* entry = context_.store.find(key_);
    if (entry != nullptr && !std::exchange(isCounted_, true)) ++entry->watches;
  }

  const WatchContext& context_;
  Question question_;
  std::string key_;
  Encoding encoding_;
  std::unique_ptr<Source> events_;
  uint64_t position_;  // The version that the client has reached. Zero if it is not known.
  Clock::time_point began_ = Clock::now();
  std::optional<Entry> initial_;  // While a streaming list lasts.
  size_t initialBytes_ = 0;
  std::optional<uint64_t> viewsVersion_;
  EventReader frames_{encoding_};
  Bytes output_;
  bool isCounted_ = false;
  bool hasEnded_ = false;
};

}  // namespace

std::unique_ptr<Source> watchBody(const WatchContext& context, Question question, Encoding encoding,
                                  std::unique_ptr<Source> events) {
  return std::make_unique<WatchBody>(context, std::move(question), encoding, std::move(events));
}

}  // namespace postern::api_cache
