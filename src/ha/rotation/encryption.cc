#include "ha/rotation/encryption.h"

#include <ranges>

#include "base/log.h"

namespace postern::rotation {
namespace {

constexpr std::string_view kAllStages = "rotate_keys";
// For a write that was encrypted just before the API server changed keys to reach etcd.
constexpr Duration kTimeForLastWrites = 2s;

bool isAtRest(std::string_view stage) { return stage == kStart || stage == kRewritten; }

Result<> checkOrder(std::string_view wanted, std::string_view present) {
  const bool follows = wanted == kPrepared  ? isAtRest(present)
                       : wanted == kRotated ? present == kPrepared
                                            : present != kStart && present != kPrepared;
  if (follows) return {};
  return fail(Fault::Invalid, "the stage is {}, which {} does not follow; --force skips this check",
              present, wanted);
}

}  // namespace

Result<Encryption::Request> Encryption::Request::from(const json::Value& body) {
  Request request{json::text(body, "/stage"), json::flag(body, "/enable"),
                  json::flag(body, "/force"), json::flag(body, "/skip")};
  for (const char* pointer : {"/enable", "/force", "/skip"}) {
    const json::Value& flag = json::at(body, pointer);
    if (!flag.is_null() && !flag.is_bool())
      return fail(Fault::Invalid, "{} must be true or false", pointer + 1);
  }
  const bool hasStage = !json::at(body, "/stage").is_null();
  const std::array stages{kPrepared, kRotated, kRewriting, kAllStages};
  if (hasStage ? std::ranges::count(stages, request.stage) > 0
               : json::at(body, "/enable").is_bool())
    return request;
  return fail(Fault::Invalid,
              "give enable, or a stage: prepare, rotate, reencrypt_active or rotate_keys");
}

Task<Result<>> Encryption::configure(Request request) {
  co_return co_await replicator_.change([&](Secrets& secrets) { return edit(request, secrets); });
}

Task<Result<>> Encryption::edit(const Request& request, Secrets& secrets) {
  const auto present = EncryptionFile::in(secrets.files);
  if (!present && present.error().fault == Fault::NotFound) {
    if (!request.stage.empty()) co_return fail(present.error().as(Fault::Invalid));
    if (!request.enables) co_return {};
    CO_TRY((co_await poller_.askAll()).checkNoneHasFile());
    // Nothing may be encrypted before every API server has the key.
    EncryptionFile::withNewKey(/*isEnabled=*/false).storeIn(secrets.files);
    co_return {};
  }
  CO_TRY_ASSIGN(EncryptionFile file, present);
  if (request.stage.empty()) {
    file.isEnabled = request.enables;
  } else {
    CO_TRY(editStage(request, file, secrets.state));
  }
  if (file == *present) co_return {};
  CO_TRY(co_await checkLoaded(secrets));
  file.storeIn(secrets.files);
  co_return {};
}

Result<> Encryption::editStage(const Request& request, EncryptionFile& file, State& state) const {
  const State::Rewriting here{replicator_.mesh().own().address.text(), request.keepsKeys};
  if (request.stage == kAllStages) {
    state.rewriting = here;
    if (!isAtRest(file.stage)) return {};
    file.stage = kPrepared;
    return file.addKey();
  }
  const bool isRepeated = request.stage == file.stage && request.stage != kRewriting;
  if (isRepeated && (!request.force || request.stage == kRotated)) return {};
  if (!request.force) TRY(checkOrder(request.stage, file.stage));
  file.stage = request.stage;
  state.rewriting = request.stage == kRewriting ? std::optional(here) : std::nullopt;
  if (request.stage == kRotated) file.useNewestKey();
  return request.stage == kPrepared ? file.addKey() : Result<>();
}

Task<Result<>> Encryption::checkLoaded(const Secrets& secrets) {
  co_return (co_await poller_.askAll()).checkAllHave(hashOfEncryptionFile(secrets.files));
}

Task<> Encryption::work() {
  for (;;) {
    const Secrets secrets = replicator_.current();
    const auto& rewriting = secrets.state.rewriting;
    const bool isOurs = rewriting && rewriting->server == replicator_.mesh().own().address.text();
    // After any change the work begins again, so that no key is dropped on an old finding.
    co_await race(untilGenerationAfter(secrets.state.generation),
                  isOurs ? stepUntilDone(secrets) : forever());
    rewriter_.reset();
    trouble_.clear();
  }
}

Task<> Encryption::untilGenerationAfter(int64_t generation) {
  while (replicator_.current().state.generation == generation)
    co_await replicator_.changed().wait();
}

Task<> Encryption::stepUntilDone(Secrets secrets) {
  for (Backoff backoff(1s, 5s);; co_await sleepFor(backoff.next())) {
    const Result<> stepped = co_await step(secrets);
    if (!stepped && trouble_.isNew(stepped.error().message))
      log::info("encrypting Secrets again: {}", trouble_.cause());
  }
}

Task<Result<>> Encryption::step(const Secrets& secrets) {
  CO_TRY_ASSIGN(EncryptionFile file, EncryptionFile::in(secrets.files));
  CO_TRY(co_await checkLoaded(secrets));
  if (file.stage == kPrepared) {
    file.useNewestKey();
    file.stage = kRotated;
  } else if (file.stage != kRewriting) {
    file.stage = kRewriting;
  } else {
    if (!rewriter_) {
      trouble_.clear();
      co_await sleepFor(kTimeForLastWrites);
      rewriter_.emplace(api_);
    }
    CO_TRY(co_await rewriter_->run());
    CO_TRY(co_await checkLoaded(secrets));
    log::info("rewrote all {} Secrets", rewriter_->total());
    if (!secrets.state.rewriting.value().keepsKeys) file.dropOtherKeys();
    file.stage = kRewritten;
  }
  co_return co_await replicator_.change([&](Secrets& next) -> Task<Result<>> {
    if (next.state.generation != secrets.state.generation ||
        hashOfEncryptionFile(next.files) != hashOfEncryptionFile(secrets.files)) {
      co_return fail(Fault::Conflict,
                     "the encryption file was changed meanwhile; if by hand, restart this server");
    }
    file.storeIn(next.files);
    if (file.stage == kRewritten) next.state.rewriting.reset();
    co_return {};
  });
}

json::Object Encryption::progress() const {
  return {{"rewritten", rewriter_ ? rewriter_->done() : 0},
          {"total", rewriter_ ? rewriter_->total() : 0},
          {"trouble", trouble_.cause()}};
}

Task<json::Value> Encryption::ownStatus() {
  json::Array apiServers = co_await poller_.askOwn();
  json::Object status = progress();
  status["apiServers"] = std::move(apiServers);
  co_return status;
}

Task<Result<json::Value>> Encryption::status() {
  CO_TRY_ASSIGN(const Secrets secrets, co_await replicator_.read());
  const auto file = EncryptionFile::in(secrets.files);
  if (!file && file.error().fault == Fault::NotFound) {
    json::Object none{{"stage", ""}, {"activekey", ""}};
    const Result<> plain = (co_await poller_.askAll()).checkNoneHasFile();
    if (!plain && plain.error().fault == Fault::Conflict) none["trouble"] = plain.error().message;
    co_return none;
  }
  CO_TRY(file);
  const EncryptionPoller::Outcome found = co_await poller_.askAll();
  const std::string hash = hashOfEncryptionFile(secrets.files);
  const Result<> loaded = found.checkAllHave(hash);

  json::Object status = progress();
  const auto& rewriting = secrets.state.rewriting;
  if (rewriting && rewriting->server != replicator_.mesh().own().address.text()) {
    const bool isHeard = found.answers.contains(rewriting->server);
    const json::Value theirs = isHeard ? found.answers.at(rewriting->server) : nullptr;
    status = {{"rewritten", json::number(theirs, "/rewritten")},
              {"total", json::number(theirs, "/total")},
              {"trouble",
               isHeard ? json::text(theirs, "/trouble")
                       : fmt::format("server {} was doing this; run the command again to take over",
                                     rewriting->server)}};
  }
  std::vector<std::string> inactive;
  for (const EncryptionFile::Key& key : file->keys | std::views::drop(file->isEnabled ? 1 : 0))
    inactive.push_back(key.describe());
  status.insert({{"stage", file->stage},
                 {"enable", file->isEnabled},
                 {"activekey", file->isEnabled ? file->keys.front().describe() : ""},
                 {"inactivekeys", json::arrayOf(inactive)},
                 {"hash", hash},
                 {"hashmatch", loaded.has_value()},
                 {"apiServers", found.apiServers},
                 {"working", rewriting.has_value()}});
  if (!loaded) status["hasherror"] = loaded.error().message;
  co_return status;
}

}  // namespace postern::rotation
