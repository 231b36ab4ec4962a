#include "nodes/join/server/passwords.h"

#include "auth/password.h"
#include "base/crypto.h"
#include "base/file.h"
#include "base/text.h"

namespace postern::join {

Task<Result<std::string>> Passwords::hash(std::string password, FairShare::Holder asker) {
  const bool isCheap = auth::isCheapToHash(password);
  auto work = [password] { return auth::hashPassword(password); };
  auto hashing = isCheap ? cheap_.run(std::move(work))
                         : costlyShare_.run(std::move(asker), costly_.run(std::move(work)));
  CO_TRY_ASSIGN(std::string hashed, co_await hashing);
  if (!isCheap) matched_.put(sha256(hashed + "\n" + password), true, Clock::now());
  if (hasSecrets_) claimed_.put(hashed, std::move(password), Clock::now());
  co_return hashed;
}

Task<Result<bool>> Passwords::verify(std::string password, std::string hash,
                                     FairShare::Holder asker) {
  auto work = [password, hash] { return auth::verifyPassword(password, hash); };
  if (auth::isCheapToVerify(hash)) co_return co_await cheap_.run(std::move(work));

  const std::string key = sha256(hash + "\n" + password);
  if (matched_.find(key, Clock::now()) != nullptr) co_return true;
  CO_TRY_ASSIGN(const bool matches,
                co_await costlyShare_.run(std::move(asker), costly_.run(std::move(work))));
  if (matches) matched_.put(key, true, Clock::now());
  co_return matches;
}

Task<Result<bool>> Passwords::verifyLocally(std::string password) {
  CO_TRY_ASSIGN(const std::string local, co_await readLocal());
  if (local.empty() || secretsEqual(local, password)) co_return !local.empty();
  co_return fail(
      Fault::Forbidden,
      "that is the name of the server's own node, and the password is not the one in its "
      "--node-password-file");
}

Task<Result<bool>> Passwords::haveSamePassword(std::string claimed, std::string stored) {
  if (claimed == stored || claimed.empty() || stored.empty()) co_return claimed == stored;
  const std::string* known = claimed_.find(claimed, Clock::now());
  std::string password = known != nullptr ? *known : "";
  if (known == nullptr) {
    CO_TRY_ASSIGN(password, co_await readLocal());
    if (password.empty()) co_return false;
    CO_TRY_ASSIGN(const bool isLocals, co_await verify(password, claimed));
    if (!isLocals) co_return false;
  }
  const Result<bool> same = co_await verify(password, stored);
  // A damaged hash is nobody's.
  co_return !same && same.error().fault == Fault::Internal ? false : same;
}

Task<Result<std::string>> Passwords::readLocal() {
  return cheap_.run([this]() -> Result<std::string> {
    for (const std::string& path : localFiles_) {
      if (!pathExists(path)) continue;
      TRY_ASSIGN(const std::string text, readFile(path));
      if (trim(text).empty()) return fail(Fault::Internal, "{} is empty", path);
      return std::string(trim(text));
    }
    return "";
  });
}

}  // namespace postern::join
