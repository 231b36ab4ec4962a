#include "routing/pooled_connection.h"

#include <algorithm>
#include <utility>

#include "async/concurrency.h"
#include "base/log.h"
#include "net/http/http1_parser.h"
#include "net/tls/client_hello.h"

namespace postern::routing {
namespace {

// How long the node may be away.
constexpr Duration kPatienceOfPlainRequest = 5s;
constexpr Duration kPatienceOfTlsRequest = 30s;
constexpr Duration kBetweenLooksAtNode = 1s;
// Each of the first writes is parsed with those before it. Go writes 4 KiB at a time.
constexpr int kMostWritesOfHead = 16;

std::optional<Pooling> poolingOfTls(std::string_view firstBytes) {
  const auto offered = tls::protocolsOfferedIn(firstBytes);
  if (!offered) return Pooling::None;
  if (!*offered) return std::nullopt;
  return std::ranges::count(**offered, "h2") > 0 ? Pooling::Tls : Pooling::None;
}

std::optional<Pooling> poolingOfPlainText(std::string_view firstBytes) {
  http::Http1Parser parser(http::Http1Parser::Expect::Request);
  Bytes input(firstBytes);
  if (!parser.feed(input)) return Pooling::None;
  if (!parser.hasHead()) return std::nullopt;
  const http::Http1Head head = parser.takeHead();
  return head.method == "CONNECT" || head.headers.has("upgrade") ? Pooling::None : Pooling::Plain;
}

class PooledConnection final : public Stream {
 public:
  PooledConnection(std::unique_ptr<Stream> target, std::string node,
                   std::function<Presence(const std::string&)> presenceOf)
      : target_(std::move(target)), node_(std::move(node)), presenceOf_(std::move(presenceOf)) {}

  Task<Result<Bytes>> read() override {
    std::optional<Result<Bytes>> bytes;
    if (!cut_) bytes = co_await Unless(cutting_, target_->read());
    if (!bytes) co_return fail(*cut_);
    isUnanswered_ = false;
    co_return *std::move(bytes);
  }
  Task<Result<>> write(Bytes bytes) override {
    if (!std::exchange(isUnanswered_, true)) asked_.notify();
    if (writesToClassify_ > 0) classify(bytes.view());
    return target_->write(std::move(bytes));
  }
  Task<Result<>> closeWrite() override { return target_->closeWrite(); }
  Task<Error> untilUnwritable() override { return target_->untilUnwritable(); }
  [[nodiscard]] bool hasUndelivered() const override { return target_->hasUndelivered(); }

 private:
  void classify(std::string_view written) {
    firstBytes_.append(written.substr(0, http::kSmallMessage - firstBytes_.size()));
    const std::optional<Pooling> pooling = poolingOf(firstBytes_.view());
    if (!pooling && --writesToClassify_ > 0) return;
    writesToClassify_ = 0;
    firstBytes_ = {};
    if (pooling.value_or(Pooling::None) == Pooling::None) return;
    watching_ = watch(pooling == Pooling::Plain ? kPatienceOfPlainRequest : kPatienceOfTlsRequest);
    watching_.start();
  }

  // The write may come before the link is known to be lost: it is often what shows that.
  Task<> watch(Duration patience) {
    while (!cut_) {
      while (!isUnanswered_) co_await asked_.wait();
      co_await sleepFor(kBetweenLooksAtNode);
      if (!isUnanswered_) continue;
      if (const Presence presence = presenceOf_(node_); presence.away >= patience)
        cut_ = Error{Fault::Unreachable, fmt::format("node {}: {}", node_, presence.reason)};
    }
    log::info("reset a connection on which the API server waited for {}", cut_->message);
    cutting_.notify();
  }

  std::unique_ptr<Stream> target_;
  std::string node_;
  std::function<Presence(const std::string&)> presenceOf_;
  Bytes firstBytes_;
  int writesToClassify_ = kMostWritesOfHead;
  bool isUnanswered_ = false;
  std::optional<Error> cut_;
  Signal asked_;
  Signal cutting_;
  Task<> watching_;
};

}  // namespace

std::optional<Pooling> poolingOf(std::string_view firstBytes) {
  constexpr char kHandshakeRecord = 0x16;
  return firstBytes.starts_with(kHandshakeRecord) ? poolingOfTls(firstBytes)
                                                  : poolingOfPlainText(firstBytes);
}

std::unique_ptr<Stream> cutWhenUnanswered(std::unique_ptr<Stream> target, std::string node,
                                          std::function<Presence(const std::string&)> presenceOf) {
  return std::make_unique<PooledConnection>(std::move(target), std::move(node),
                                            std::move(presenceOf));
}

}  // namespace postern::routing
