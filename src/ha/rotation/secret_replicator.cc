#include "ha/rotation/secret_replicator.h"

#include <ranges>

#include "base/last_failure.h"
#include "base/log.h"
#include "base/scope_exit.h"
#include "base/text.h"

namespace postern::rotation {
namespace {

constexpr int64_t kProposalFormat = 1;
constexpr const char* kProposalLease = "postern-secrets";
constexpr int kMostTriesOfChange = 5;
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

std::string digestOfTokens(const auth::JoinPasswords& passwords) {
  return auth::digestOfToken(passwords.server + " " + passwords.agent);
}

SecretReplicator::SecretReplicator(Secrets secrets, LocalCopy localCopy, peers::Mesh& mesh,
                                   kube::Api* api, bool mayBeStale)
    : current_(std::move(secrets)),
      localCopy_(std::move(localCopy)),
      mesh_(mesh),
      mayBeStale_(mayBeStale) {
  if (api != nullptr) leases_.emplace(*api, store::kLeases, "the secrets' generation", "", "");
}

Task<Result<>> SecretReplicator::inTurn(Task<Result<>> work) {
  while (isBusy_) co_await turnEnded_.wait();
  isBusy_ = true;
  const ScopeExit endTurn([this] {
    isBusy_ = false;
    turnEnded_.notify();
  });
  co_return co_await work;
}

Task<Result<>> SecretReplicator::catchUp() { return inTurn(catchUpOnce()); }

Task<Result<>> SecretReplicator::catchUpOnce() {
  CO_TRY(co_await fetchNewer());
  const Result<Proposal> last = co_await readProposal();
  // Only a start waits for the API server, and a Lease of a newer format only holds changes up.
  if (!last && mayBeStale_ && last.error().fault != Fault::Conflict) co_return fail(last.error());
  if (last && last->generation > current_.state.generation) {
    if (mayBeStale_) {
      log::error(
          "this server has generation {} of the secrets, and cannot get generation {}, which "
          "server "
          "{} took. Start that server; if it is lost or was restored, repeat the rotations since",
          current_.state.generation, last->generation, printable(last->server));
    }
    CO_TRY_ASSIGN(Secrets stored, co_await localCopy_.read());
    const auth::JoinPasswords before = stored.passwords;
    stored.passwords = last->retired.replacedIn(before);
    if (stored.passwords != before) {
      CO_TRY(co_await adopt(std::move(stored)));
      log::warning("the cluster has rotated a token of this server's; its file now has a new one");
    }
  }
  mayBeStale_ = false;
  co_return {};
}

Result<> SecretReplicator::checkCurrent() const {
  if (!mayBeStale_ && newestLink() == nullptr) return {};
  return fail(Fault::Unavailable, "this server has not caught up with the cluster's secrets yet");
}

Task<bool> SecretReplicator::hasNewest() {
  const Result<Proposal> last = co_await readProposal();
  co_return last && last->generation <= current_.state.generation&& checkCurrent();
}

Task<> SecretReplicator::follow() {
  for (LastFailure failure;;) {
    while (!isInstalling_ && newestLink() == nullptr) co_await untilNotified(changed(), 5s);
    const Result<> caught = co_await catchUp();
    if (failure.isNew(caught))
      log::error("this server's secrets are out of date: {}", failure.cause());
    if (!caught) co_await sleepFor(1s);
  }
}

const peers::Link* SecretReplicator::newestLink() const {
  const peers::Link* newest = nullptr;
  int64_t generation = current_.state.generation;
  for (const auto& [address, link] : mesh_.links()) {
    if (!link.isUp() || link.serverState().value().generation <= generation) continue;
    newest = &link;
    generation = link.serverState().value().generation;
  }
  return newest;
}

Task<Result<>> SecretReplicator::fetchNewer() {
  if (isInstalling_) {
    CO_TRY_ASSIGN(Secrets stored, co_await localCopy_.read());
    CO_TRY(co_await adopt(std::move(stored)));
  }
  const peers::Link* link = newestLink();
  if (link == nullptr) co_return {};
  const std::string server = link->serverState().value().address.text();
  kube::Api api = link->api();
  const auto payload = co_await api.get(std::string(kSecretsPath));
  auto newer = payload ? Secrets::decode(*payload) : fail(payload.error());
  if (newer && newer->state.generation <= current_.state.generation)
    newer = fail(Fault::Unavailable, "they are no newer");
  if (!newer)
    co_return newer.error()
        .as(Fault::Unavailable)
        .within("fetching the secrets of server {}", server);
  CO_TRY(co_await adopt(*std::move(newer), Source::AnotherServer));
  log::info("took generation {} of the secrets from server {}", current_.state.generation, server);
  co_return {};
}

Task<Result<>> SecretReplicator::adopt(Secrets secrets, Source source) {
  isInstalling_ = true;
  CO_TRY(co_await localCopy_.install(secrets, source));
  isInstalling_ = false;
  current_ = std::move(secrets);
  mesh_.editOwn([&](peers::ServerState& own) {
    own.generation = current_.state.generation;
    own.tokensDigest = digestOfTokens(current_.passwords);
  });
  co_return {};
}

Task<Result<>> SecretReplicator::change(Edit edit) {
  CO_TRY(co_await inTurn(changeOnce(edit)));
  const int64_t made = current_.state.generation;
  const auto hasIt = [made](const peers::Link& link) {
    return !link.isUp() || link.serverState().value().generation >= made;
  };
  const bool hasSpread = co_await untilHolds(
      changed(), [&] { return std::ranges::all_of(mesh_.links() | std::views::values, hasIt); });
  if (hasSpread) co_return {};
  co_return fail(Fault::Timeout,
                 "the change is made here, but a server has not taken it; `postern peer list` "
                 "shows which, and its log why");
}

Task<Result<>> SecretReplicator::changeOnce(const Edit& edit) {
  for (int tries = 1; tries <= kMostTriesOfChange; ++tries) {
    CO_TRY_ASSIGN(const Proposal last, co_await readProposal());
    CO_TRY(co_await awaitProposed(last));
    CO_TRY(co_await fetchNewer());
    CO_TRY_ASSIGN(const Secrets stored, co_await localCopy_.read());
    Secrets next = stored;
    CO_TRY(co_await edit(next));
    if (next == stored) co_return {};

    const int64_t own = std::max(stored.state.generation, current_.state.generation);
    next.state.generation = std::clamp(last.generation, own, own + kLongestStride) + 1;
    next.state.changed = wallNow();
    if (!leases_) co_return co_await adopt(std::move(next));
    const auto proposed = co_await writeProposal(
        {next.state.generation, mesh_.own().address.text(), last.retired, last.version});
    if (!proposed && proposed.error().fault == Fault::Conflict) continue;
    CO_TRY(proposed);
    co_return co_await adoptProposed(std::move(next), last, *proposed);
  }
  co_return fail(Fault::Busy, "other servers keep changing the secrets; try again");
}

// `version` is the Lease's, now that it has the new proposal in place of `last`.
Task<Result<>> SecretReplicator::adoptProposed(Secrets next, Proposal last, uint64_t version) {
  const auth::JoinPasswords before = current_.passwords;
  const Result<> adopted = co_await adopt(std::move(next));
  if (!adopted && adopted.error().cause == Cause::NothingChanged) {
    // Or the others would wait for a generation that nobody has.
    last.version = version;
    std::ignore = co_await writeProposal(std::move(last));
  }
  CO_TRY(adopted);
  if (current_.passwords == before) co_return {};
  const Result<> noted = co_await retireTokens(before);
  if (!noted) log::warning("noting the old token in the cluster: {}", noted.error().message);
  co_return {};
}

// Only after the change, so that one which fails ends no token.
Task<Result<>> SecretReplicator::retireTokens(auth::JoinPasswords before) {
  for (int tries = 1;; ++tries) {
    CO_TRY_ASSIGN(Proposal proposal, co_await readProposal());
    proposal.retired.noteChange(before, current_.passwords);
    const auto written = co_await writeProposal(std::move(proposal));
    if (written) co_return {};
    if (written.error().fault != Fault::Conflict || tries == kMostTriesOfChange)
      co_return fail(written.error());
  }
}

Task<Result<uint64_t>> SecretReplicator::writeProposal(Proposal proposal) {
  const json::Object taken{{"format", kProposalFormat},
                           {"generation", proposal.generation},
                           {"server", proposal.server}};
  json::Object annotations{{"postern/secrets", json::serialize(taken)},
                           {"postern/retired-tokens", joinWith(proposal.retired.digests, ",")}};
  json::Object metadata{{"annotations", std::move(annotations)}};
  return leases_.value().put(kProposalLease, proposal.version, {{"metadata", std::move(metadata)}});
}

Task<Result<SecretReplicator::Proposal>> SecretReplicator::readProposal() {
  if (!leases_) co_return Proposal();
  CO_TRY_ASSIGN(const json::Value lease, co_await leases_->get(kProposalLease));
  const json::Value proposal =
      json::parse(json::text(lease, "/metadata/annotations/postern~1secrets")).value_or(nullptr);
  if (json::number(proposal, "/format") > kProposalFormat) {
    co_return fail(Fault::Conflict, "the Lease {} was written by a newer Postern", kProposalLease);
  }
  const std::string retired = json::text(lease, "/metadata/annotations/postern~1retired-tokens");
  const auto digests = splitList(retired);
  co_return Proposal{json::number(proposal, "/generation"), json::text(proposal, "/server"),
                     RetiredTokens{{digests.begin(), digests.end()}}, kube::versionOf(lease)};
}

// A number that its server took and never used, as when it was killed, is passed over.
Task<Result<>> SecretReplicator::awaitProposed(const Proposal& proposal) {
  const HostPort proposer = HostPort::parse(proposal.server).value_or(HostPort());
  const auto isOut = [&] {
    const peers::Link* newest = newestLink();
    return (newest != nullptr ? newest->serverState().value().generation
                              : current_.state.generation) >= proposal.generation;
  };
  const auto isProposerUp = [&] {
    return mesh_.links().contains(proposer) && mesh_.links().at(proposer).isUp();
  };
  co_await untilHolds(changed(), [&] { return isOut() || !isProposerUp(); });
  if (isOut() || isProposerUp() || !mesh_.links().contains(proposer)) co_return {};
  co_return fail(Fault::Conflict,
                 "only server {0} may have the last change, and it is unreachable; start it, or "
                 "run `postern peer remove {0}`",
                 proposer.text());
}

}  // namespace postern::rotation
