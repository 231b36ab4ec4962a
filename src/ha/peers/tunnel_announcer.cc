#include "ha/peers/tunnel_announcer.h"

namespace postern::peers {
namespace {

constexpr size_t kLargestBacklog = size_t{16} << 20;
// A server that links again may leave its last feed behind for a while.
constexpr size_t kMostFeeds = 4 * routing::kMostServers;

}  // namespace

class TunnelAnnouncer::Feed final : public Stream {
 public:
  explicit Feed(std::list<Feed*>& all) : all_(all), place_(all.insert(all.end(), this)) {}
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
    while (backlog_.empty() && !isOverrun_) co_await added_.wait();
    if (isOverrun_) co_return fail(Fault::Broken, "the reader is too far behind");
    co_return backlog_.take();
  }
  Task<Result<>> write(Bytes /*bytes*/) override { co_return fail(co_await untilUnwritable()); }
  Task<Result<>> closeWrite() override { co_return {}; }
  Task<Error> untilUnwritable() override { co_return Error{Fault::Broken, "a feed is only read"}; }

 private:
  std::list<Feed*>& all_;
  std::list<Feed*>::iterator place_;
  ByteQueue backlog_;
  bool isOverrun_ = false;
  Signal added_;
};

Result<std::unique_ptr<Stream>> TunnelAnnouncer::subscribe() {
  if (feeds_.size() >= kMostFeeds)
    return fail(Fault::Busy, "{} links are open already", kMostFeeds);
  auto feed = std::make_unique<Feed>(feeds_);
  feed->add(json::serialize(own_.encode()));
  const auto tell = [&](TunnelKind kind, const std::string& key) {
    feed->add(json::serialize(TunnelAnnouncement::of(directory_, kind, key).encode()));
  };
  directory_.agents.forEach([&](const std::string& node, auto&) { tell(TunnelKind::Agent, node); });
  directory_.ssh.forEach([&](const std::string& node, auto&) { tell(TunnelKind::Ssh, node); });
  for (const auto& [id, connections] : directory_.konnectivity.all())
    tell(TunnelKind::Konnectivity, id);
  feed->add(R"({"kind":"synced"})");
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
