#include "kube/pasted_yaml.h"

#include <algorithm>
#include <optional>

#include "base/text.h"
#include "kube/saved_text.h"

namespace postern::kube {
namespace {

// Of a curly quote or a dash, in UTF-8.
constexpr size_t kMarkSize = 3;

bool startsWithBreak(std::string_view text) {
  return text.empty() || !Blanks::startOf(text).plain.empty();
}

bool startsWithAnyOf(std::string_view text, std::string_view characters) {
  return !text.empty() && characters.contains(text.front());
}

// Follows just enough of YAML's grammar to tell its punctuation from the inside of a value.
class YamlCleaner {
 public:
  Result<> addLine(std::string_view line) {
    rest_ = line;
    if (!takeBlockLine()) {
      if (quote_ == '\0') TRY(takeIndentation());
      mayBegin_ = true;
      isClosed_ = false;
      while (!rest_.empty()) takeNext();
    }
    return {};
  }

  std::string text;

 private:
  void copy(size_t size) {
    text += rest_.substr(0, size);
    rest_.remove_prefix(std::min(size, rest_.size()));
  }

  void replace(size_t size, std::string_view with) {
    text += with;
    rest_.remove_prefix(size);
  }

  static std::string spacesFor(std::string_view plain) {
    std::string spaces(plain.size() + static_cast<size_t>(std::ranges::count(plain, '\t')), ' ');
    return spaces;
  }

  // A line of a | or > value. Only the indentation that all its lines share is not the value's.
  bool takeBlockLine() {
    if (!isInBlock_) return false;
    const Blanks blanks = Blanks::startOf(rest_);
    const size_t width = spacesFor(blanks.plain).size();
    if (blanks.size < rest_.size()) {
      isInBlock_ = width > indentation_;
      if (!isInBlock_) return false;
      if (!margin_) margin_ = rest_.substr(0, rest_.starts_with(' ') ? 0 : blanks.size);
      if (rest_.starts_with(*margin_))
        replace(margin_->size(), spacesFor(Blanks::startOf(*margin_).plain));
    }
    copy(rest_.size());
    return true;
  }

  Result<> takeIndentation() {
    const Blanks blanks = Blanks::startOf(rest_);
    replace(blanks.size, spacesFor(blanks.plain));
    if (rest_.starts_with('#')) copy(rest_.size());
    if (rest_.empty() || depth_ > 0) return {};
    indentation_ = spacesFor(blanks.plain).size();
    hasTabs_ |= blanks.plain.contains('\t');
    hasSpaces_ |= blanks.plain.starts_with(' ');
    if (!hasTabs_ || !hasSpaces_) return {};
    return fail(Fault::Invalid, "tabs and spaces both indent this file; use spaces alone");
  }

  void takeNext() {
    const char c = rest_.front();
    if (quote_ != '\0') {
      const bool isEscape = quote_ == '"' ? c == '\\' : rest_.starts_with("''");
      isClosed_ = !isEscape && c == quote_;
      if (isClosed_) quote_ = '\0';
      mayBegin_ = false;
      return copy(isEscape ? 2 : 1);
    }
    if (takeBlanks() || (mayBegin_ && takeBeginning())) return;
    const bool endsKey = c == ':' && (isClosed_ || startsWithBreak(rest_.substr(1)));
    isClosed_ = depth_ > 0 && (c == ']' || c == '}');
    mayBegin_ = endsKey || (depth_ > 0 && c == ',');
    if (isClosed_) --depth_;
    copy(1);
  }

  bool takeBlanks() {
    const Blanks blanks = Blanks::startOf(rest_);
    if (blanks.size == 0) return false;
    const std::string_view next = rest_.substr(blanks.size);
    const bool isComment = next.starts_with('#') && !blanks.plain.empty();
    const bool endsItem = depth_ > 0 && startsWithAnyOf(next, ",]}");
    if (mayBegin_ || isClosed_ || next.empty() || isComment || endsItem) {
      replace(blanks.size, std::string(blanks.plain.size(), ' '));
    } else {
      copy(blanks.size);
    }
    if (isComment) copy(rest_.size());
    return true;
  }

  // What has a meaning only where a key or a value may begin.
  bool takeBeginning() {
    const char c = rest_.front();
    const bool isDash = rest_.starts_with("\u2013") || rest_.starts_with("\u2014");
    const size_t size = isDash ? kMarkSize : 1;
    if ((isDash || c == '-') && startsWithBreak(rest_.substr(size)) && isLineStart()) {
      replace(size, "-");
    } else if (c == '"' || c == '\'') {
      quote_ = c;
      copy(1);
    } else if (c == '[' || c == '{') {
      ++depth_;
      copy(1);
    } else if ((c == '|' || c == '>') && depth_ == 0) {
      isInBlock_ = true;
      margin_.reset();
      return false;
    } else if (c == '&' || c == '!') {
      copy(rest_.find_first_of(" \t,]}\xc2"));
    } else {
      return takeCurled("\u201c", "\u201d", "\"") || takeCurled("\u2018", "\u2019", "'");
    }
    return true;
  }

  [[nodiscard]] bool isLineStart() const {
    const size_t last = text.find_last_not_of(' ');
    return last == std::string::npos || text[last] == '\n' || text[last] == '-';
  }

  // Only a pair around the whole of a key or a value is taken for quotes.
  bool takeCurled(std::string_view open, std::string_view close, std::string_view straight) {
    constexpr size_t kLongest = 16384;  // So that a line of unpaired ones is not quadratic.
    if (!rest_.starts_with(open)) return false;
    const size_t end = rest_.substr(0, kLongest).find(close);
    if (end == std::string_view::npos) return false;
    const std::string_view inside = rest_.substr(kMarkSize, end - kMarkSize);
    std::string_view next = rest_.substr(end + kMarkSize);
    next.remove_prefix(Blanks::startOf(next).size);
    const bool isWhole = next.empty() || startsWithAnyOf(next, depth_ > 0 ? "#:,]}" : "#:");
    if (!isWhole || inside.contains(straight)) return false;
    replace(end + kMarkSize, fmt::format("{0}{1}{0}", straight, inside));
    mayBegin_ = false;
    isClosed_ = true;
    return true;
  }

  std::string_view rest_;   // Of this line.
  size_t indentation_ = 0;  // Of the last line that was not part of a value.
  size_t depth_ = 0;        // In [ and {.
  char quote_ = '\0';
  bool mayBegin_ = true;   // A key or a value.
  bool isClosed_ = false;  // A quote or a bracket has just ended one.
  bool isInBlock_ = false;
  std::optional<std::string_view> margin_;  // The block's, if it is not of spaces.
  bool hasTabs_ = false;
  bool hasSpaces_ = false;
};

}  // namespace

Result<std::string> cleanYaml(std::string_view saved) {
  const auto text = unfencedText(saved);
  if (!text) return fail(Fault::Invalid, "it {}", text.error().message);
  YamlCleaner cleaner;
  for (size_t number = 0; const std::string_view line : splitAt(*text, '\n')) {
    if (++number > 1) cleaner.text += '\n';
    if (const auto added = cleaner.addLine(line); !added)
      return added.error().within("line {}", number);
  }
  return std::move(cleaner.text);
}

}  // namespace postern::kube
