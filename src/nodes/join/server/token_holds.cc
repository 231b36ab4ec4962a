#include "nodes/join/server/token_holds.h"

#include <algorithm>

namespace postern::join {
namespace {

std::vector<std::string> idsThatCover(const auth::TokenId& token) {
  if (token.kind != auth::TokenId::Kind::Temporary) return {token.text()};
  return {token.text(), token.parent().text()};
}

}  // namespace

bool TokenHolds::note(const std::string& name, const store::NodeRecord* record) {
  const auto entry = tokensOfNode_.extract(name);
  const auto before = entry ? std::move(entry.mapped()) : std::vector<std::string>();
  const auto now = record != nullptr ? record->heldTokens : std::vector<std::string>();
  for (const std::string& token : before) {
    causes_[token].erase(name);
    if (causes_[token].empty()) causes_.erase(token);
  }
  for (const std::string& token : now) causes_[token].insert(name);
  if (!now.empty()) tokensOfNode_[name] = now;
  return before != now;
}

std::string TokenHolds::causeOf(const auth::TokenId& token) const {
  for (const std::string& id : idsThatCover(token)) {
    if (const auto found = causes_.find(id); found != causes_.end()) return *found->second.begin();
  }
  return "";
}

bool isAmong(const auth::TokenId& token, const std::vector<std::string>& ids) {
  return std::ranges::find_first_of(ids, idsThatCover(token)) != ids.end();
}

}  // namespace postern::join
