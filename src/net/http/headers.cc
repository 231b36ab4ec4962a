#include "net/http/headers.h"

#include <algorithm>

#include "base/text.h"

namespace postern::http {
namespace {

constexpr size_t kUsualHeaderCount = 20;
constexpr size_t kUsualHeaderText = 640;

bool isHopByHop(std::string_view name) {
  return name == "connection" || name == "keep-alive" || name == "proxy-authenticate" ||
         name == "proxy-authorization" || name == "proxy-connection" || name == "te" ||
         name == "trailer" || name == "transfer-encoding" || name == "upgrade";
}

}  // namespace

Headers::Headers(std::initializer_list<Header> headers) {
  for (const Header& header : headers) add(header.name, header.value);
}

void Headers::add(std::string_view name, std::string_view value) {
  const size_t start = text_.size();
  Bytes outgrown;  // Kept until the end, since the arguments may be views of it.
  if (const size_t added = name.size() + value.size(); added > text_.room().size()) {
    outgrown = std::exchange(
        text_, Bytes::withCapacity(start + added + std::max(start, kUsualHeaderText)));
    text_.append(outgrown.view());
    places_.reserve(kUsualHeaderCount);
  }
  text_.append(name);
  text_.append(value);
  places_.push_back({static_cast<uint32_t>(start), static_cast<uint32_t>(name.size()),
                     static_cast<uint32_t>(value.size())});
}

void Headers::set(std::string_view name, std::string_view value) {
  remove(name);
  add(name, value);
}

void Headers::remove(std::string_view name) {
  removeIf([&](std::string_view held) { return held == name; });
}

void Headers::removeHopByHop() {
  std::vector<std::string> named;
  for (const std::string& value : all("connection")) {
    for (const auto name : splitList(value)) named.push_back(lowerCase(name));
  }
  std::erase(named, "audit-id");  // It ties the hops' logs together, which no client may undo.
  std::ranges::sort(named);
  removeIf([&](std::string_view name) {
    return isHopByHop(name) || std::ranges::binary_search(named, name, std::less());
  });
}

const Headers::Place* Headers::find(std::string_view name) const {
  for (const Place& place : places_) {
    if (at(place).name == name) return &place;
  }
  return nullptr;
}

bool Headers::hasPrefix(std::string_view prefix) const {
  return std::ranges::any_of(
      places_, [&](const Place& place) { return at(place).name.starts_with(prefix); });
}

std::string_view Headers::get(std::string_view name) const {
  const Place* found = find(name);
  return found != nullptr ? at(*found).value : std::string_view();
}

std::vector<std::string> Headers::all(std::string_view name) const {
  std::vector<std::string> values;
  for (const Header header : *this) {
    if (header.name == name) values.emplace_back(header.value);
  }
  return values;
}

bool Headers::lists(std::string_view name, std::string_view word) const {
  const auto isWord = [&](std::string_view item) { return equalsIgnoringCase(item, word); };
  return std::ranges::any_of(places_, [&](const Place& place) {
    return at(place).name == name && std::ranges::any_of(splitList(at(place).value), isWord);
  });
}

bool isSafeHeaderValue(std::string_view text) {
  const auto isControl = [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7f; };
  const auto isBlank = [](char c) { return c == ' ' || c == '\t'; };
  // Unlike a search, a count is vectorized.
  return text.empty() || (!isBlank(text.front()) && !isBlank(text.back()) &&
                          std::ranges::count_if(text, isControl) == 0);
}

}  // namespace postern::http
