#include "ha/peers/tunnel_announcer.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/keys_after.h"

namespace postern::peers {
namespace {

constexpr size_t kLargestBacklog = size_t{16} << 20;
// A server that links again may leave its last feed behind for a while.
constexpr size_t kMostFeeds = 4 * routing::kMostServers;
constexpr size_t kAnnouncementsInTurn = 256;

std::vector<std::string> nextToAnnounce(const routing::Directory& directory, TunnelKind kind,
                                        const std::string& last) {
  if (kind == TunnelKind::Konnectivity)
    return keysAfter(directory.konnectivity.all(), last, kAnnouncementsInTurn);
  const auto& registry = kind == TunnelKind::Agent ? directory.agents : directory.ssh;
  return registry.nodesAfter(last, kAnnouncementsInTurn);
}

}  // namespace

class TunnelAnnouncer::Feed final : public Stream {
 public:
  Feed(const routing::Directory& directory, std::list<Feed*>& all)
      : directory_(directory), all_(all), place_(all.insert(all.end(), this)) {}
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  ~Feed() override { all_.erase(place_); }

  void add(std::string_view line) {
    isOverrun_ = isOverrun_ || backlog_.size() > kLargestBacklog;
    if (isOverrun_) {
      backlog_ = {};
    } else {
      backlog_.append(line);
      backlog_.append("\n");
    }
    added_.notify();
  }

  Task<Result<Bytes>> read() override {
    while (untold_ && !isOverrun_) {
      co_await Loop::current().nextTurn();
      tellMore();
      if (!backlog_.empty()) break;
    }
    while (backlog_.empty() && !isOverrun_) co_await added_.wait();
    if (isOverrun_) co_return fail(Fault::Broken, "the reader is too far behind");
    co_return backlog_.take();
  }
  Task<Result<>> write(Bytes /*bytes*/) override { co_return fail(co_await untilUnwritable()); }
  Task<Result<>> closeWrite() override { co_return {}; }
  Task<Error> untilUnwritable() override { co_return Error{Fault::Broken, "a feed is only read"}; }

 private:
  // What was there before the feed is told as fast as it is read, since a fleet's would overrun the
  // backlog. Changes may come in between: each line says all that is so of its key.
  void tellMore() {
    while (untold_) {
      const std::vector<std::string> keys = nextToAnnounce(directory_, *untold_, lastTold_);
      for (const std::string& key : keys) {
        const auto announcement = TunnelAnnouncement::of(directory_, *untold_, key);
        if (announcement.protocol != nullptr) add(json::serialize(announcement.encode()));
      }
      const bool hasMore = keys.size() == kAnnouncementsInTurn;
      lastTold_ = hasMore ? keys.back() : "";
      if (hasMore) return;
      if (untold_ == TunnelKind::Konnectivity) {
        untold_.reset();
      } else {
        untold_ = untold_ == TunnelKind::Agent ? TunnelKind::Ssh : TunnelKind::Konnectivity;
      }
    }
    add(R"({"kind":"synced"})");
  }

  const routing::Directory& directory_;
  std::optional<TunnelKind> untold_ = TunnelKind::Agent;
  std::string lastTold_;
  std::list<Feed*>& all_;
  std::list<Feed*>::iterator place_;
  ByteQueue backlog_;
  bool isOverrun_ = false;
  Signal added_;
};

Result<std::unique_ptr<Stream>> TunnelAnnouncer::subscribe() {
  if (feeds_.size() >= kMostFeeds)
    return fail(Fault::Busy, "{} links are open already", kMostFeeds);
  auto feed = std::make_unique<Feed>(directory_, feeds_);
  feed->add(json::serialize(own_.encode()));
  return feed;
}

void TunnelAnnouncer::noteTunnel(TunnelKind kind, const std::string& key) {
  if (!feeds_.empty()) publish(TunnelAnnouncement::of(directory_, kind, key).encode());
}

void TunnelAnnouncer::setServerState(ServerState own) {
  own_ = std::move(own);
  publish(own_.encode());
}

void TunnelAnnouncer::publish(const json::Object& line) {
  const std::string text = json::serialize(line);
  for (Feed* feed : feeds_) feed->add(text);
}

}  // namespace postern::peers
