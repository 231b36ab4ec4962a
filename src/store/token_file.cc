// Bootstrap tokens with no Kubernetes: one JSON file, replaced whole at each change.

#include "async/helper_pool.h"
#include "base/file.h"
#include "store/backend.h"

namespace postern::store {
namespace {

class TokenFile final : public TokenBackend {
 public:
  explicit TokenFile(std::string path) : path_(std::move(path)) {}

  Result<> open() {
    if (!pathExists(path_)) return {};
    TRY_ASSIGN(const std::string text, readFile(path_));
    const json::Value file = json::parse(text).value_or(nullptr);
    const auto unusable = [this](std::string_view why) {
      return fail(Fault::Internal, "{}: {}; restore it, or delete it to forget every token", path_,
                  why);
    };
    if (!json::at(file, "/tokens").is_array()) return unusable("it is damaged");
    for (const json::Value& entry : json::items(file, "/tokens")) {
      auto token = BootstrapToken::decode(entry);
      if (!token && json::number(entry, "/format") > BootstrapToken::kFormat)
        return token.error().within("{}", path_);
      if (!token) return unusable(token.error().message);
      token->secretHash = json::text(entry, "/sha256");
      if (token->name.empty() || token->secretHash.empty()) return unusable("a token is damaged");
      token->version = ++lastVersion_;
      tokens_[token->name] = *token;
    }
    initial_ = tokens_;
    return {};
  }

  Task<Result<std::optional<BootstrapToken>>> get(std::string name) override {
    return disk_.run([this, name]() -> Result<std::optional<BootstrapToken>> {
      const auto found = tokens_.find(name);
      return found != tokens_.end() ? std::optional(found->second) : std::nullopt;
    });
  }

  Task<Result<uint64_t>> put(BootstrapToken token) override {
    return disk_.run([this, token]() mutable -> Result<uint64_t> {
      TRY_ASSIGN(Tokens changed, without(token));
      token.newSecret.clear();
      token.version = ++lastVersion_;
      changed[token.name] = token;
      TRY(save(std::move(changed)));
      return token.version;
    });
  }

  Task<Result<>> remove(BootstrapToken token) override {
    return disk_.run([this, token]() -> Result<> {
      TRY_ASSIGN(Tokens changed, without(token));
      return save(std::move(changed));
    });
  }

  // There is no other writer: the server locks its data directory.
  Task<> follow(Observer observer) override {
    for (const auto& [name, token] : std::exchange(initial_, {})) {
      observer.changed(name, token, token.version);
    }
    observer.loaded();
    co_return;
  }

 private:
  using Tokens = std::map<std::string, BootstrapToken>;

  [[nodiscard]] Result<Tokens> without(const BootstrapToken& token) const {
    Tokens others = tokens_;
    const auto stored = others.extract(token.name);
    if ((stored.empty() ? 0 : stored.mapped().version) == token.version) return others;
    return fail(Fault::Conflict, "the token was changed meanwhile");
  }

  Result<> save(Tokens tokens) {
    json::Array entries;
    for (const auto& [name, token] : tokens) {
      json::Object entry = token.encode();
      entry["sha256"] = token.secretHash;
      entries.push_back(std::move(entry));
    }
    const std::string text = json::serialize(json::Object{{"tokens", std::move(entries)}}) + "\n";
    if (text.size() > kLargestFile) {
      return fail(Fault::Forbidden, "{} would be larger than {} MiB; delete some tokens", path_,
                  kLargestFile >> 20);
    }
    TRY(writeFile(path_, text));
    tokens_ = std::move(tokens);
    return {};
  }

  std::string path_;
  Tokens initial_;
  // The helper's alone, once the file is open.
  Tokens tokens_;
  uint64_t lastVersion_ = 0;
  HelperPool disk_{"reads and writes of tokens", 1, 4096};
};

}  // namespace

Result<std::unique_ptr<TokenBackend>> openTokenFile(const std::string& path) {
  auto backend = std::make_unique<TokenFile>(path);
  TRY(backend->open());
  return backend;
}

}  // namespace postern::store
