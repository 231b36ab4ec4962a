#include "rotation/keeper.h"

#include <ranges>

#include "base/log.h"
#include "base/scope_exit.h"

namespace postern::rotation {
namespace {

constexpr int64_t kClaimFormat = 1;
constexpr const char* kClaimName = "postern-secrets";
constexpr int kMostTriesOfChange = 3;
constexpr Duration kTimeToSpread = 10s;
// Whoever can write the Lease must not use the numbers up.
constexpr int64_t kLongestStride = 1'000'000;

// False if it took too long.
Task<bool> untilHolds(Signal& changed, std::function<bool()> holds) {
  const auto until = Clock::now() + kTimeToSpread;
  while (!holds() && Clock::now() < until) co_await untilNotified(changed, until - Clock::now());
  co_return holds();
}

}  // namespace

std::string markOfTokens(const auth::JoinPasswords& passwords) {
  return auth::markOfToken(passwords.server + " " + passwords.agent);
}

Keeper::Keeper(Secrets secrets, Shelf shelf, peer::Mesh& mesh, kube::Api* api)
    : current_(std::move(secrets)), shelf_(std::move(shelf)), mesh_(mesh) {
  if (api != nullptr) leases_.emplace(*api, store::kLeases, "the secrets' generation", "", "");
}

Task<Result<>> Keeper::inTurn(Task<Result<>> work) {
  while (isBusy_) co_await turnEnded_.wait();
  isBusy_ = true;
  const ScopeExit endTurn([this] {
    isBusy_ = false;
    turnEnded_.notify();
  });
  co_return co_await work;
}

Task<Result<>> Keeper::catchUp() { return inTurn(fetchNewer()); }

Task<> Keeper::follow() {
  for (std::string complaint;;) {
    while (!isInstalling_ && newestLink() == nullptr) co_await untilNotified(changed(), 5s);
    const Result<> caught = co_await catchUp();
    const std::string trouble = caught ? "" : caught.error().message;
    if (std::exchange(complaint, trouble) != trouble && !caught)
      log::error("this server's secrets are out of date: {}", trouble);
    if (!caught) co_await sleepFor(1s);
  }
}

const peer::Link* Keeper::newestLink() const {
  const peer::Link* newest = nullptr;
  int64_t generation = current_.state.generation;
  for (const auto& [address, link] : mesh_.links()) {
    if (!link.isUp() || link.profile().value().generation <= generation) continue;
    newest = &link;
    generation = link.profile().value().generation;
  }
  return newest;
}

Task<Result<>> Keeper::fetchNewer() {
  if (isInstalling_) {
    CO_TRY_ASSIGN(Secrets stored, co_await shelf_.read());
    CO_TRY(co_await adopt(std::move(stored)));
  }
  const peer::Link* link = newestLink();
  if (link == nullptr) co_return {};
  const std::string server = link->profile().value().address.text();
  kube::Api api = link->api();
  const auto payload = co_await api.get(std::string(kSecretsPath));
  auto newer = payload ? Secrets::decode(*payload) : fail(payload.error());
  if (newer && newer->state.generation <= current_.state.generation)
    newer = fail(Fault::Unavailable, "they are no newer");
  if (!newer)
    co_return newer.error()
        .as(Fault::Unavailable)
        .within("fetching the secrets of server {}", server);
  CO_TRY(co_await adopt(*std::move(newer)));
  log::info("took generation {} of the secrets from server {}", current_.state.generation, server);
  co_return {};
}

Task<Result<>> Keeper::adopt(Secrets secrets) {
  isInstalling_ = true;
  CO_TRY(co_await shelf_.install(secrets));
  isInstalling_ = false;
  current_ = std::move(secrets);
  mesh_.editOwn([&](peer::Profile& own) {
    own.generation = current_.state.generation;
    own.tokensMark = markOfTokens(current_.passwords);
  });
  co_return {};
}

Task<Result<>> Keeper::change(Edit edit) {
  CO_TRY(co_await inTurn(changeOnce(edit)));
  const int64_t made = current_.state.generation;
  const auto hasIt = [made](const peer::Link& link) {
    return !link.isUp() || link.profile().value().generation >= made;
  };
  const bool hasSpread = co_await untilHolds(
      changed(), [&] { return std::ranges::all_of(mesh_.links() | std::views::values, hasIt); });
  if (hasSpread) co_return {};
  co_return fail(Fault::Timeout,
                 "the change is made here, but a server has not taken it; `postern peer list` "
                 "shows which, and its log why");
}

Task<Result<>> Keeper::changeOnce(const Edit& edit) {
  for (int tries = 1; tries <= kMostTriesOfChange; ++tries) {
    CO_TRY_ASSIGN(const Claim last, co_await readClaim());
    CO_TRY(co_await awaitClaimed(last));
    CO_TRY(co_await fetchNewer());
    CO_TRY_ASSIGN(const Secrets stored, co_await shelf_.read());
    Secrets next = stored;
    CO_TRY(co_await edit(next));
    if (next == stored) co_return {};

    const int64_t own = std::max(stored.state.generation, current_.state.generation);
    next.state.generation = std::clamp(last.generation, own, own + kLongestStride) + 1;
    next.state.changed = wallNow();
    if (leases_) {
      const json::Object claim{{"format", kClaimFormat},
                               {"generation", next.state.generation},
                               {"server", mesh_.own().address.text()}};
      json::Object metadata{
          {"annotations", json::Object{{"postern/secrets", json::serialize(claim)}}}};
      const auto claimed =
          co_await leases_->put(kClaimName, last.version, {{"metadata", std::move(metadata)}});
      if (!claimed && claimed.error().fault == Fault::Conflict) continue;
      CO_TRY(claimed);
    }
    co_return co_await adopt(std::move(next));
  }
  co_return fail(Fault::Busy, "other servers keep changing the secrets; try again");
}

Task<Result<Keeper::Claim>> Keeper::readClaim() {
  if (!leases_) co_return Claim();
  CO_TRY_ASSIGN(const json::Value lease, co_await leases_->get(kClaimName));
  const json::Value claim =
      json::parse(json::text(lease, "/metadata/annotations/postern~1secrets")).value_or(nullptr);
  if (json::number(claim, "/format") > kClaimFormat) {
    co_return fail(Fault::Conflict, "the Lease {} was written by a newer Postern", kClaimName);
  }
  co_return Claim{json::number(claim, "/generation"), json::text(claim, "/server"),
                  kube::versionOf(lease)};
}

// A number that its server took and never used, as when it was killed, is passed over.
Task<Result<>> Keeper::awaitClaimed(const Claim& claim) {
  const HostPort claimant = HostPort::parse(claim.server).value_or(HostPort());
  const auto isOut = [&] {
    const peer::Link* newest = newestLink();
    return (newest != nullptr ? newest->profile().value().generation : current_.state.generation) >=
           claim.generation;
  };
  const auto isClaimantUp = [&] {
    return mesh_.links().contains(claimant) && mesh_.links().at(claimant).isUp();
  };
  co_await untilHolds(changed(), [&] { return isOut() || !isClaimantUp(); });
  if (isOut() || isClaimantUp() || !mesh_.links().contains(claimant)) co_return {};
  co_return fail(Fault::Conflict,
                 "only server {0} may have the last change, and it is unreachable; start it, or "
                 "run `postern peer remove {0}`",
                 claimant.text());
}

}  // namespace postern::rotation
