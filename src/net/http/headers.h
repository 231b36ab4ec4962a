#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>
#include "base/bytes.h"

namespace postern::http {

struct Header {
  std::string_view name;
  std::string_view value;
};

// In order, with repeats kept. Names are given, and asked for, in lower case. All share one
// buffer, so a view of any is good only until the next is added.
class Headers {
  struct Place {
    uint32_t start;
    uint32_t nameSize;
    uint32_t valueSize;
  };

 public:
  struct Iterator {
    Header operator*() const { return headers->at(*place); }
    void operator++() { ++place; }
    bool operator==(const Iterator&) const = default;

    const Headers* headers;
    const Place* place;
  };

  Headers() = default;
  Headers(std::initializer_list<Header> headers);
  Headers(const Headers& other) : text_(other.text_.view()), places_(other.places_) {}
  Headers(Headers&&) = default;
  Headers& operator=(Headers&&) = default;

  void add(std::string_view name, std::string_view value);
  void set(std::string_view name, std::string_view value);
  void remove(std::string_view name);
  template <typename Test>
  void removeIf(Test nameMatches) {
    std::erase_if(places_, [&](const Place& place) { return nameMatches(at(place).name); });
  }
  // Drops what concerns one connection only, and whatever the Connection header names.
  void removeHopByHop();

  [[nodiscard]] bool has(std::string_view name) const { return find(name) != nullptr; }
  [[nodiscard]] bool hasPrefix(std::string_view prefix) const;
  // The first value, or nothing.
  [[nodiscard]] std::string_view get(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> all(std::string_view name) const;
  // Whether a comma-separated header lists this word, in any case.
  [[nodiscard]] bool lists(std::string_view name, std::string_view word) const;

  [[nodiscard]] size_t size() const { return places_.size(); }
  // Those that were removed still count.
  [[nodiscard]] size_t bytesHeld() const { return text_.size() + places_.size() * sizeof(Place); }
  [[nodiscard]] Iterator begin() const { return {this, places_.data()}; }
  [[nodiscard]] Iterator end() const { return {this, places_.data() + places_.size()}; }

 private:
  [[nodiscard]] Header at(const Place& place) const {
    const char* name = text_.view().data() + place.start;
    return {{name, place.nameSize}, {name + place.nameSize, place.valueSize}};
  }
  [[nodiscard]] const Place* find(std::string_view name) const;

  Bytes text_;
  std::vector<Place> places_;
};

// Whether a header can carry the text and a receiver will read the same text.
bool isSafeHeaderValue(std::string_view text);

}  // namespace postern::http
