#include "auth/credentials/user.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/text.h"

namespace postern::auth {
namespace {

// A receiver lower-cases a header's name before it decodes it, so capitals are escaped too.
std::string headerForExtra(std::string_view prefix, std::string_view key) {
  const auto isPlain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '.' || c == '-' || c == '_';
  };
  std::string name(prefix);
  for (;;) {
    const std::string_view plain(key.begin(), std::ranges::find_if_not(key, isPlain));
    name += plain;
    if (plain.size() == key.size()) return name;
    name.append("%").append(toHex(key.substr(plain.size(), 1)));
    key.remove_prefix(plain.size() + 1);
  }
}

}  // namespace

User User::fromJson(const json::Value& info) {
  User user{json::text(info, "/username"), json::text(info, "/uid"), json::texts(info, "/groups")};
  if (const json::Object* extra = json::at(info, "/extra").if_object()) {
    for (const auto& entry : *extra) user.extra[entry.key()] = json::texts(entry.value(), "");
  }
  return user;
}

User User::fromHeaders(const http::Headers& headers, const UserHeaders& names) {
  User user{std::string(headers.get(names.name)), std::string(headers.get(names.uid)),
            headers.all(names.group)};
  for (const http::Header& header : headers) {
    if (!header.name.starts_with(names.extraPrefix)) continue;
    const std::string key(header.name.substr(names.extraPrefix.size()));
    user.extra[percentDecode(key).value_or(key)].emplace_back(header.value);
  }
  return user;
}

json::Object User::toJson(std::string_view nameKey) const {
  json::Object info{{nameKey, name}};
  if (!uid.empty()) info["uid"] = uid;
  if (!groups.empty()) info["groups"] = json::arrayOf(groups);
  if (extra.empty()) return info;
  json::Object& extras = info["extra"].emplace_object();
  for (const auto& [key, values] : extra) extras[key] = json::arrayOf(values);
  return info;
}

void User::addToHeaders(http::Headers& headers, const UserHeaders& names) const {
  headers.add(names.name, name);
  if (!uid.empty()) headers.add(names.uid, uid);
  for (const std::string& group : groups) headers.add(names.group, group);
  for (const auto& [key, values] : extra) {
    const std::string header = headerForExtra(names.extraPrefix, key);
    for (const std::string& value : values) headers.add(header, value);
  }
}

bool User::fitsInHeaders() const {
  const auto allFit = [](const std::vector<std::string>& values) {
    return std::ranges::all_of(values, http::isSafeHeaderValue);
  };
  return !name.empty() && http::isSafeHeaderValue(name) && http::isSafeHeaderValue(uid) &&
         allFit(groups) &&
         std::ranges::all_of(extra, [&](const auto& entry) { return allFit(entry.second); });
}

bool User::inGroup(std::string_view group) const {
  return std::ranges::find(groups, group) != groups.end();
}

std::optional<std::pair<std::string_view, std::string_view>> User::serviceAccount() const {
  constexpr std::string_view kPrefix = "system:serviceaccount:";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  const auto parts = cut(std::string_view(name).substr(kPrefix.size()), ":");
  const bool valid =
      parts && isDnsName(parts->first) && !parts->first.contains('.') && isDnsName(parts->second);
  return valid ? parts : std::nullopt;
}

void User::markAuthenticated() {
  if (name != kAnonymousUser && !inGroup(kAuthenticatedGroup) && !inGroup(kUnauthenticatedGroup)) {
    groups.emplace_back(kAuthenticatedGroup);
  }
}

const SharedUser& anonymousUser() {
  static const SharedUser kAnonymous = std::make_shared<User>(
      User{.name = std::string(kAnonymousUser), .groups = {std::string(kUnauthenticatedGroup)}});
  return kAnonymous;
}

}  // namespace postern::auth
