#include "ha/rotation/encryption_file.h"

#include "base/crypto.h"
#include "base/encoding.h"
#include "base/text.h"

namespace postern::rotation {
namespace {

constexpr const char* kConfigKey = "EncryptionConfig";
constexpr const char* kStageKey = "EncryptionHash";
constexpr size_t kMostKeys = 32;
constexpr size_t kKeySize = 32;

json::Array only(json::Value item) { return json::Array(1, item); }

std::unexpected<Error> foreignShape() {
  return fail(Fault::Conflict,
              "encryption-config.json is not of k3s's shape, so Postern leaves it alone");
}

}  // namespace

std::string EncryptionFile::Key::describe() const {
  return (provider == "aescbc" ? "AES-CBC " : "XSalsa20-POLY1305 ") + name;
}

EncryptionFile EncryptionFile::withNewKey(bool isEnabled) {
  return {{{"aescbc", "aescbckey", toBase64(randomBytes(kKeySize))}}, isEnabled};
}

Result<EncryptionFile> EncryptionFile::in(const Files& files) {
  if (!files.contains(kConfigKey)) {
    return fail(Fault::NotFound,
                "Secrets are not encrypted; `postern secrets-encrypt enable` begins that");
  }
  const json::Value config = json::parse(files.at(kConfigKey)).value_or(nullptr);
  if (json::items(config, "/resources").size() != 1 ||
      json::texts(config, "/resources/0/resources") != std::vector<std::string>{"secrets"}) {
    return foreignShape();
  }
  EncryptionFile file;
  const json::Array& providers = json::items(config, "/resources/0/providers");
  for (const json::Value& provider : providers) {
    if (!provider.is_object() || provider.get_object().size() != 1) return foreignShape();
    const auto& [kind, settings] = *provider.get_object().begin();
    if (kind == "identity") continue;
    if (kind != "aescbc" && kind != "secretbox") return foreignShape();
    file.isEnabled = file.isEnabled || &provider == &providers.front();
    for (const json::Value& key : json::items(settings, "/keys")) {
      file.keys.push_back({kind, json::text(key, "/name"), json::text(key, "/secret")});
    }
  }
  if (file.keys.empty()) return foreignShape();
  if (files.contains(kStageKey)) file.stage = splitAt(files.at(kStageKey), '-').front();
  return file;
}

void EncryptionFile::storeIn(Files& files) const {
  json::Array providers;
  for (const Key& key : keys) {
    if (providers.empty() || !providers.back().get_object().contains(key.provider)) {
      providers.push_back(json::Object{{key.provider, json::Object{{"keys", json::Array()}}}});
    }
    providers.back()
        .at(key.provider)
        .at("keys")
        .as_array()
        .push_back(json::Object{{"name", key.name}, {"secret", key.secret}});
  }
  // Always there, for what was stored with no encryption.
  providers.insert(isEnabled ? providers.end() : providers.begin(),
                   json::Object{{"identity", json::Object()}});
  const json::Object secrets{{"resources", only("secrets")}, {"providers", std::move(providers)}};
  files[kConfigKey] = json::serialize(json::Object{{"kind", "EncryptionConfiguration"},
                                                   {"apiVersion", "apiserver.config.k8s.io/v1"},
                                                   {"resources", only(secrets)}});
  files[kStageKey] = fmt::format("{}-{}", stage, hashOfEncryptionFile(files));
}

Result<> EncryptionFile::addKey() {
  if (keys.size() >= kMostKeys)
    return fail(Fault::Conflict, "there are {} keys already; reencrypt drops the old ones",
                kMostKeys);
  const std::string provider = keys.front().provider;
  const auto nameAt = [&](WallTime time) {
    return fmt::format("{}key-{}", provider, formatTime(time));
  };
  WallTime time = wallNow();
  while (std::ranges::count(keys, nameAt(time), &Key::name) > 0) time += 1s;
  keys.push_back({provider, nameAt(time), toBase64(randomBytes(kKeySize))});
  return {};
}

std::string hashOfEncryptionFile(const Files& files) {
  return files.contains(kConfigKey) ? sha256(files.at(kConfigKey)) : "";
}

}  // namespace postern::rotation
