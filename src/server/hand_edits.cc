#include "server/hand_edits.h"

#include "auth/credentials/token.h"
#include "base/crypto.h"
#include "base/json.h"

namespace postern::server {
namespace {

constexpr int64_t kChecksumsFormat = 1;

// By their paths below server/. Of a token only the secret counts, since the rest follows the CA.
std::map<std::string, std::string> sharedContents(const rotation::Secrets& secrets) {
  std::map<std::string, std::string> contents{{"agent-token", secrets.passwords.agent},
                                              {"token", secrets.passwords.server}};
  for (const auto& [key, path] : rotation::kSharedFiles) {
    if (std::string text = secrets.file(std::string(key)); !text.empty())
      contents.emplace(path, std::move(text));
  }
  return contents;
}

// Null if they are lost or damaged, which costs only copies.
Result<json::Value> readChecksums(const Layout& layout) {
  json::Value noted = json::parse(readFile(layout.checksums()).value_or("")).value_or(nullptr);
  if (json::number(noted, "/format") <= kChecksumsFormat) return noted;
  return fail(Fault::Internal, "{} was written by a newer Postern", layout.checksums());
}

bool isAsShared(const json::Value& noted, const std::string& name, const std::string& content) {
  const json::Object* sums = json::at(noted, "/sha256").if_object();
  const json::Value* sum = sums != nullptr ? sums->if_contains(name) : nullptr;
  return sum != nullptr && *sum == json::Value(sha256(content));
}

}  // namespace

Result<> draftChecksums(const Layout& layout, const rotation::Secrets& secrets, FileBatch& files) {
  TRY_ASSIGN(const json::Value noted, readChecksums(layout));
  const int64_t generation = secrets.state.generation;
  if (noted.is_object() && json::number(noted, "/generation") == generation) return {};
  json::Object sums;
  for (const auto& [name, content] : sharedContents(secrets)) sums[name] = sha256(content);
  const json::Object all{
      {"format", kChecksumsFormat}, {"generation", generation}, {"sha256", std::move(sums)}};
  return files.add(layout.checksums(), json::serialize(all) + "\n");
}

Result<std::map<std::string, std::string>> copyHandEdits(const Layout& layout,
                                                         const rotation::Secrets& next) {
  TRY_ASSIGN(const json::Value noted, readChecksums(layout));
  std::map<std::string, std::string> copies;
  FileBatch files;
  for (const auto& [name, wanted] : sharedContents(next)) {
    const std::string path = fmt::format("{}/{}", layout.root(), name);
    const bool isToken = path == layout.serverToken() || path == layout.agentToken();
    // Until a server has run here, its tokens are only those that a new directory gets.
    if (!pathExists(path) || (isToken && !pathExists(layout.database()))) continue;
    // What --pki-dir has is never replaced.
    if (isSymlink(path) && isSymlink(layout.tls("server-ca.crt"))) continue;
    TRY_ASSIGN(const std::string text, readFile(path));
    const std::string content =
        isToken ? auth::Token::load(path).value_or(auth::Token()).password : text;
    if (content == wanted || isAsShared(noted, name, content)) continue;
    copies[path] = fmt::format("{}.edited-{:.8}", path, sha256(text));
    TRY(files.add(copies[path], text));
  }
  TRY(files.commit());
  return copies;
}

}  // namespace postern::server
