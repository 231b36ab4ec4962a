#include "tunnel/ssh/known_hosts.h"

#include <fcntl.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "base/crypto.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/text.h"

namespace postern::tunnel::ssh {
namespace {

bool matchesPattern(std::string_view pattern, const std::string& name) {
  // Only * and ? are special.
  std::string escaped;
  for (const char c : lowerCase(pattern)) escaped += c == '[' ? "\\[" : std::string(1, c);
  return ::fnmatch(escaped.c_str(), name.c_str(), 0) == 0;
}

bool namesHost(std::string_view hosts, const std::string& name) {
  if (const auto hashed = splitList(hosts, '|'); hosts.starts_with("|1|") && hashed.size() == 3) {
    return fromBase64(hashed[2]) == hmacBytes("SHA1", fromBase64(hashed[1]).value_or(""), name);
  }
  bool named = false;
  for (const std::string_view pattern : splitList(hosts)) {
    if (pattern.starts_with('!') && matchesPattern(pattern.substr(1), name)) return false;
    named = named || matchesPattern(pattern, name);
  }
  return named;
}

Result<std::string> readKnownHosts(const std::string& path) {
  return pathExists(path) ? readFile(path) : "";
}

}  // namespace

KnownHost::KnownHost(std::string_view knownHosts, const HostPort& host)
    : name_(host.port == 22 ? host.host : fmt::format("[{}]:{}", host.host, host.port)) {
  for (const std::string_view rawLine : splitList(knownHosts, '\n')) {
    std::string line(rawLine);
    std::ranges::replace(line, '\t', ' ');
    std::vector<std::string_view> words = splitList(line, ' ');
    const bool revoked = words.front() == "@revoked";
    if (revoked) words.erase(words.begin());
    if (words.size() < 3 || words[0].starts_with('#') || words[0].starts_with('@')) continue;
    if (!namesHost(words[0], name_)) continue;
    (revoked ? revoked_ : keys_).push_back(fmt::format("{} {}", words[1], words[2]));
  }
}

Result<KnownHost> KnownHost::load(const std::string& path, const HostPort& host) {
  TRY_ASSIGN(const std::string text, readKnownHosts(path));
  return KnownHost(text, host);
}

Result<> KnownHost::check(const std::string& key) const {
  if (std::ranges::count(revoked_, key) > 0) {
    return fail(Fault::Forbidden, "{} has the revoked key {}", name_, fingerprintOf(key));
  }
  if (std::ranges::count(keys_, key) > 0) return {};
  if (keys_.empty()) {
    return fail(Fault::NotFound,
                "{} is unknown; add its key, {}, to --ssh-known-hosts, or give "
                "--ssh-trust-on-first-use",
                name_, fingerprintOf(key));
  }
  return fail(Fault::Forbidden,
              "the key of {} has changed, to {}; if that is right, correct --ssh-known-hosts",
              name_, fingerprintOf(key));
}

std::string KnownHost::algorithms() const {
  std::vector<std::string> known;
  std::vector<std::string> others;
  for (const std::string algorithm : {"ssh-ed25519", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384",
                                      "ecdsa-sha2-nistp521", "rsa-sha2-512", "rsa-sha2-256"}) {
    const std::string type = algorithm.starts_with("rsa-") ? "ssh-rsa " : algorithm + " ";
    const bool has =
        std::ranges::any_of(keys_, [&](const auto& key) { return key.starts_with(type); });
    (has ? known : others).push_back(algorithm);
  }
  known.insert(known.end(), others.begin(), others.end());
  return joinWith(known, ",");
}

Result<> KnownHost::trustFirstKey(const std::string& path, const HostPort& host,
                                  const std::string& key) {
  TRY_ASSIGN(const std::string text, readKnownHosts(path));
  const KnownHost known(text, host);
  Result<> checked = known.check(key);
  if (checked || checked.error().fault != Fault::NotFound) return checked;

  // Added in place, since the file may be someone's own, with its own mode and links.
  TRY(makeFolders(parentOf(path)));
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600));
  const char* start = text.empty() || text.ends_with('\n') ? "" : "\n";
  if (!file || !writeAll(file.get(), fmt::format("{}{} {}\n", start, known.name_, key)) ||
      ::fsync(file.get()) != 0) {
    return fail(Fault::Internal, "cannot write {}: {}", path, describeErrno(errno));
  }
  return {};
}

std::string fingerprintOf(const std::string& key) {
  const auto [type, digits] = cut(key, " ").value();
  std::string digest = toBase64(fromHex(sha256(fromBase64(digits).value_or(""))).value());
  std::erase(digest, '=');
  return fmt::format("{} SHA256:{}", type, digest);
}

}  // namespace postern::tunnel::ssh
