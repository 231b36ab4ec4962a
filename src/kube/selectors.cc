#include "kube/selectors.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"

namespace postern::kube {
namespace {

// At the commas that no backslash escapes.
std::vector<std::string_view> splitTerms(std::string_view text) {
  std::vector<std::string_view> terms;
  size_t start = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == ',') {
      terms.push_back(text.substr(start, i - start));
      start = i + 1;
    }
  }
  terms.push_back(text.substr(start));
  return terms;
}

std::optional<std::string> unescapeFieldValue(std::string_view text) {
  constexpr std::string_view kSpecial = "\\,=";
  std::string value;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool escaped = text[i] == '\\';
    if (escaped && ++i == text.size()) return std::nullopt;
    if (escaped != kSpecial.contains(text[i])) return std::nullopt;
    value += text[i];
  }
  return value;
}

std::optional<FieldTerm> parseFieldTerm(std::string_view term) {
  const size_t sign = term.find('=');
  if (sign == std::string_view::npos) return std::nullopt;
  const bool equal = sign == 0 || term[sign - 1] != '!';
  const bool doubled = equal && term.substr(sign).starts_with("==");
  auto value = unescapeFieldValue(term.substr(sign + (doubled ? 2 : 1)));
  if (!value) return std::nullopt;
  return FieldTerm{std::string(term.substr(0, equal ? sign : sign - 1)), *std::move(value), equal};
}

// selector = requirement {"," requirement}
// requirement = "!" KEY | KEY [sign [VALUE] | ("in" | "notin") "(" [VALUE] {"," [VALUE]} ")"]
class LabelGrammar {
 public:
  explicit LabelGrammar(std::string_view text) : rest_(text) {}

  std::optional<std::vector<LabelTerm>> selector() {
    std::vector<LabelTerm> terms;
    if (atEnd()) return terms;
    do {
      if (!requirement(terms.emplace_back())) return std::nullopt;
    } while (take(","));
    return atEnd() ? std::optional(std::move(terms)) : std::nullopt;
  }

 private:
  bool requirement(LabelTerm& term) {
    using enum LabelTerm::Relation;
    const auto relates = [&](std::string_view symbol, LabelTerm::Relation relation) {
      if (!take(symbol)) return false;
      term.relation = relation;
      return true;
    };
    const bool isNegated = relates("!", IsAbsent);
    term.key = word();
    if (!isLabelKey(term.key)) return false;
    if (isNegated) return true;
    if (relates("==", In) || relates("=", In) || relates("!=", NotIn)) return value(term);
    if (relates(">", Greater) || relates("<", Less))
      return value(term) && parseNumber<int64_t>(term.values.front());
    const std::string_view relation = word();
    if (relation.empty()) return true;
    term.relation = relation == "in" ? In : NotIn;
    return (relation == "in" || relation == "notin") && values(term);
  }

  bool value(LabelTerm& term) { return isLabelValue(term.values.emplace_back(word())); }

  bool values(LabelTerm& term) {
    if (!take("(")) return false;
    do {
      if (!value(term)) return false;
    } while (take(","));
    return take(")");
  }

  bool atEnd() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return rest_.empty();
  }

  bool take(std::string_view symbol) {
    if (atEnd() || !rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  std::string_view word() {
    if (atEnd()) return {};
    const std::string_view found = rest_.substr(0, rest_.find_first_of(" \t\r\n=!(),<>"));
    rest_.remove_prefix(found.size());
    return found;
  }

  std::string_view rest_;
};

}  // namespace

std::optional<std::vector<FieldTerm>> parseFieldSelector(std::string_view text) {
  std::vector<std::string_view> parts = splitTerms(text);
  std::ranges::sort(parts);
  std::vector<FieldTerm> terms;
  for (const std::string_view part : parts) {
    if (part.empty()) continue;
    auto term = parseFieldTerm(part);
    if (!term) return std::nullopt;
    terms.push_back(*std::move(term));
  }
  return terms;
}

bool LabelTerm::matches(const Labels& labels) const {
  const auto label = labels.find(key);
  if (label == labels.end()) return relation == Relation::IsAbsent || relation == Relation::NotIn;
  if (relation == Relation::Greater || relation == Relation::Less) {
    const auto number = parseNumber<int64_t>(label->second);
    const auto bound = parseNumber<int64_t>(values.front());
    return number && (relation == Relation::Greater ? number > bound : number < bound);
  }
  const bool isListed = std::ranges::find(values, label->second) != values.end();
  return relation == Relation::Exists || relation == (isListed ? Relation::In : Relation::NotIn);
}

std::optional<std::vector<LabelTerm>> parseLabelSelector(std::string_view text) {
  return LabelGrammar(text).selector();
}

bool isLabelSelector(std::string_view text) { return parseLabelSelector(text).has_value(); }

bool isLabelValue(std::string_view text) {
  const auto alphanumeric = [](unsigned char c) { return std::isalnum(c) != 0; };
  const auto allowed = [&](char c) {
    return alphanumeric(static_cast<unsigned char>(c)) || c == '-' || c == '_' || c == '.';
  };
  return text.empty() || (text.size() <= 63 && std::ranges::all_of(text, allowed) &&
                          alphanumeric(static_cast<unsigned char>(text.front())) &&
                          alphanumeric(static_cast<unsigned char>(text.back())));
}

bool isLabelKey(std::string_view text) {
  const auto parts = cut(text, "/");
  const std::string_view name = parts ? parts->second : text;
  return (!parts || isDnsName(parts->first)) && !name.empty() && isLabelValue(name);
}

}  // namespace postern::kube
