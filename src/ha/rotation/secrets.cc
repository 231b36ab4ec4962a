#include "ha/rotation/secrets.h"

#include "base/crypto.h"
#include "base/encoding.h"
#include "base/text.h"

namespace postern::rotation {
namespace {

constexpr int64_t kStateFormat = 1;
constexpr const char* kStateKey = "PosternState";
constexpr const char* kPasswordsKey = "PasswdFile";
constexpr size_t kShortestPassword = 32;
constexpr size_t kLongestPassword = 256;

// Its lines are password,user,uid,group.
std::string passwordOf(std::string_view user, std::string_view file) {
  for (const std::string_view line : splitList(file, '\n')) {
    const auto fields = splitAt(line, ',');
    if (fields.size() > 1 && fields[1] == user) return std::string(fields[0]);
  }
  return "";
}

WallTime timeAt(const json::Value& value, std::string_view pointer) {
  return parseTime(json::text(value, pointer)).value_or(WallTime());
}

}  // namespace

Result<Files> filesIn(const json::Value& payload) {
  if (!payload.is_object()) return fail(Fault::Invalid, "the payload must be a JSON object");
  Files files;
  for (const auto& [key, entry] : payload.get_object()) {
    const json::Value& content = json::at(entry, "/Content");
    const auto text = fromBase64(json::text(content, ""));
    if (!entry.is_object() || !(content.is_string() || content.is_null()) || !text) {
      return fail(Fault::Invalid, "{} must be an object with its Content in base64",
                  printable(key, 40));
    }
    if (!text->empty()) files[key] = *text;
  }
  return files;
}

json::Object payloadOf(const Files& files, WallTime changed) {
  json::Object payload;
  for (const auto& [key, text] : files) {
    payload[key] = json::Object{{"Timestamp", formatTime(changed)}, {"Content", toBase64(text)}};
  }
  return payload;
}

Result<State> State::decode(std::string_view text) {
  const json::Value value = json::parse(text).value_or(nullptr);
  const int64_t format = json::number(value, "/format");
  if (format > kStateFormat) {
    return fail(Fault::Internal,
                "it was written by a newer Postern, in format {}; this one reads {}", format,
                kStateFormat);
  }
  if (format != kStateFormat) return fail(Fault::Internal, "it is damaged");
  State state{.generation = json::number(value, "/generation"),
              .changed = timeAt(value, "/changed"),
              .cluster = json::text(value, "/cluster"),
              .isBorrowed = json::flag(value, "/borrowed"),
              .restarts = json::texts(value, "/restarts")};
  if (const auto* bundles = json::at(value, "/changeover/bundles").if_object()) {
    CaTransition& caTransition = state.caTransition.emplace();
    caTransition.began = timeAt(value, "/changeover/began");
    caTransition.oldLeaseKey = fromHex(json::text(value, "/changeover/oldLeaseKey")).value_or("");
    for (const auto& [key, pem] : *bundles) caTransition.bundles[key] = json::text(pem, "");
  }
  if (json::at(value, "/rewriting").is_object()) {
    state.rewriting = Rewriting{json::text(value, "/rewriting/server"),
                                json::flag(value, "/rewriting/keepsKeys")};
  }
  return state;
}

std::string State::encode() const {
  json::Object value{{"format", kStateFormat},         {"generation", generation},
                     {"changed", formatTime(changed)}, {"cluster", cluster},
                     {"borrowed", isBorrowed},         {"restarts", json::arrayOf(restarts)}};
  if (caTransition) {
    json::Object bundles;
    for (const auto& [key, pem] : caTransition->bundles) bundles[key] = pem;
    value["changeover"] = json::Object{{"began", formatTime(caTransition->began)},
                                       {"bundles", std::move(bundles)},
                                       {"oldLeaseKey", toHex(caTransition->oldLeaseKey)}};
  }
  if (rewriting)
    value["rewriting"] =
        json::Object{{"server", rewriting->server}, {"keepsKeys", rewriting->keepsKeys}};
  return json::serialize(value) + "\n";
}

Result<Secrets> Secrets::decode(const json::Value& payload) {
  TRY_ASSIGN(Files given, filesIn(payload));
  Secrets secrets;
  if (given.contains(kStateKey)) {
    TRY_ASSIGN(secrets.state, State::decode(given[kStateKey]));
  }
  for (const SharedFile& shared : kSharedFiles)
    secrets.files.insert(given.extract(std::string(shared.key)));
  TRY_ASSIGN(const Authorities all, secrets.authorities());
  if (secrets.state.cluster.empty()) secrets.state.cluster = clusterOf(all.client);

  auth::JoinPasswords& passwords = secrets.passwords;
  passwords = {passwordOf("node", given[kPasswordsKey]),
               passwordOf("server", given[kPasswordsKey])};
  // k3s may have one for both. Here the agent token must not give the CAs' keys.
  if (passwords.agent == passwords.server)
    passwords.agent = sha256("agent of " + passwords.server).substr(0, kShortestPassword);
  if (std::min(passwords.agent.size(), passwords.server.size()) < kShortestPassword) {
    return fail(Fault::Invalid, "each token's secret must have at least {} characters",
                kShortestPassword);
  }
  return secrets;
}

json::Object Secrets::encode(std::string_view program) const {
  Files all = files;
  all[kPasswordsKey] = fmt::format("{0},node,node,{2}:agent\n{1},server,server,{2}:server\n",
                                   passwords.agent, passwords.server, program);
  all[kStateKey] = state.encode();
  return payloadOf(all, state.changed);
}

std::string Secrets::file(const std::string& key) const {
  return files.contains(key) ? files.at(key) : "";
}

Result<pki::Authority> Secrets::authority(const std::string& name) const {
  auto found = pki::Authority::fromPem(file(name), file(name + "Key"), file(name + "Bridges"));
  if (!found) return found.error().within("{}", name);
  return found;
}

Result<Authorities> Secrets::authorities() const {
  TRY_ASSIGN(pki::Authority server, authority("ServerCA"));
  TRY_ASSIGN(pki::Authority client, authority("ClientCA"));
  TRY_ASSIGN(pki::Authority frontProxy, authority("RequestHeaderCA"));
  return Authorities{std::move(server), std::move(client), std::move(frontProxy)};
}

std::string clusterOf(const pki::Authority& clientCa) {
  return clientCa.bundle().front().keyFingerprint().substr(0, 32);
}

std::string leaseKeyOf(const pki::Authority& clientCa) {
  return hmacBytes("SHA256", clientCa.credential().key.privatePem(), "deferred node records");
}

Result<> vetPassword(std::string_view password) {
  const auto isPlain = [](char c) {
    return std::isalnum(static_cast<uint8_t>(c)) != 0 || std::string_view("-._~+/=").contains(c);
  };
  if (password.size() >= kShortestPassword && password.size() <= kLongestPassword &&
      std::ranges::all_of(password, isPlain))
    return {};
  return fail(Fault::Invalid,
              "a token's secret must have {} to {} letters, digits or -._~+/=", kShortestPassword,
              kLongestPassword);
}

}  // namespace postern::rotation
