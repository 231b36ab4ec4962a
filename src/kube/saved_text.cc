#include "kube/saved_text.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/text.h"

namespace postern::kube {
namespace {

using TextPair = std::pair<std::string_view, std::string_view>;

Result<std::string> fromUtf16(std::string bytes) {
  iconv_t converter = ::iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1)
    return fail(Fault::Invalid, "is UTF-16, which this system cannot read; save it as UTF-8");
  std::string text(bytes.size() * 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  ::iconv(converter, &in, &unread, &out, &room);
  ::iconv_close(converter);
  if (unread > 0) return fail(Fault::Invalid, "is damaged UTF-16; save it as UTF-8");
  text.resize(text.size() - room);
  return text;
}

std::string_view withoutBlanks(std::string_view line) {
  line.remove_prefix(Blanks::startOf(line).size);
  size_t end = 0;
  for (size_t at = 0; at < line.size(); at += Blanks::startOf(line.substr(at)).size) end = ++at;
  return line.substr(0, end);
}

bool isFence(std::string_view line) {
  line = withoutBlanks(line);
  if (!line.starts_with("```") && !line.starts_with("~~~")) return false;
  return line.find_first_not_of("`~ abcdefghijklmnopqrstuvwxyzAJLMNOSY") == std::string_view::npos;
}

std::string_view withoutQuotes(std::string_view text) {
  static constexpr std::array<TextPair, 5> kQuotes{
      {{"\"", "\""}, {"'", "'"}, {"`", "`"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}}};
  for (const auto& [open, close] : kQuotes) {
    const size_t both = open.size() + close.size();
    if (text.size() >= both && text.starts_with(open) && text.ends_with(close))
      return withoutBlanks(text.substr(open.size(), text.size() - both));
  }
  return text;
}

}  // namespace

Blanks Blanks::startOf(std::string_view text) {
  static constexpr std::array<TextPair, 9> kKinds{{{" ", " "},
                                                   {"\t", "\t"},
                                                   {"\u00a0", " "},
                                                   {"\u2007", " "},
                                                   {"\u202f", " "},
                                                   {"\u3000", " "},
                                                   {"\u200b", ""},
                                                   {"\u2060", ""},
                                                   {"\ufeff", ""}}};
  for (Blanks run;;) {
    const auto* kind = std::ranges::find_if(
        kKinds, [&](const TextPair& one) { return text.substr(run.size).starts_with(one.first); });
    if (kind == kKinds.end()) return run;
    run.size += kind->first.size();
    run.plain += kind->second;
  }
}

Result<std::string> plainText(std::string_view saved) {
  std::string decoded;
  if (saved.starts_with("\xff\xfe") || saved.starts_with("\xfe\xff")) {
    TRY_ASSIGN(decoded, fromUtf16(std::string(saved)));
    saved = decoded;
  }
  if (saved.contains('\0')) return fail(Fault::Invalid, "holds a NUL byte; save it as UTF-8 text");
  if (saved.starts_with("\ufeff")) saved.remove_prefix(3);
  std::string text;
  for (char last = '\0'; const char c : saved) {
    if (c != '\n' || last != '\r') text += c == '\r' ? '\n' : c;
    last = c;
  }
  return text;
}

Result<std::string> unfencedText(std::string_view saved) {
  TRY_ASSIGN(std::string text, plainText(saved));
  std::vector<std::string_view> lines = splitAt(text, '\n');
  std::erase_if(lines, [](std::string_view line) { return withoutBlanks(line).empty(); });
  if (lines.size() < 2 || !isFence(lines.front()) || !isFence(lines.back())) return text;
  const auto offset = [&](std::string_view line) {
    return static_cast<size_t>(line.data() - text.data());
  };
  const size_t opening = offset(lines.front());
  text.erase(offset(lines.back()), lines.back().size());
  text.erase(opening, lines.front().size());
  return text;
}

Result<std::string> pastedToken(std::string_view saved) {
  const auto text = unfencedText(saved);
  if (!text) return fail(Fault::Invalid, "the token {}", text.error().message);
  std::string joined;
  for (std::string_view line : splitAt(*text, '\n')) {
    line = withoutBlanks(line);
    if (line.starts_with('#') && (!joined.empty() || line.starts_with("# "))) continue;
    if (!joined.empty() && line.size() > 64 && line.starts_with("K10") && line.contains("::"))
      return fail(Fault::Invalid, "the token is followed by a second one");
    joined += line;
  }
  const std::string_view token = withoutQuotes(joined);
  if (std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; }))
    return std::string(token);
  return fail(Fault::Invalid, "the token has a space or a stray character in it");
}

Result<std::string> tokenAsWritten(std::string_view text) {
  const std::string_view token = trim(text);
  if (std::ranges::none_of(token, [](unsigned char c) { return c < ' ' || c == 0x7f; }))
    return std::string(token);
  return fail(Fault::Invalid, "the token has a control character in it");
}

}  // namespace postern::kube
