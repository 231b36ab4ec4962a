#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <string>

namespace postern::routing {

// The nodes that have changed lately, so that a reader need not look at the others.
class ChangeLog {
 public:
  static constexpr size_t kMostKept = 4096;

  void note(const std::string& node) {
    ++version_;
    nodes_.push_back(node);
    if (nodes_.size() > kMostKept) nodes_.pop_front();
  }
  void noteAll() {
    ++version_;
    nodes_.clear();
  }

  [[nodiscard]] uint64_t version() const { return version_; }
  // Nothing if any node may have changed.
  [[nodiscard]] std::optional<std::set<std::string>> since(uint64_t version) const {
    if (version > version_ || version_ - version > nodes_.size()) return std::nullopt;
    return std::set(nodes_.end() - static_cast<std::ptrdiff_t>(version_ - version), nodes_.end());
  }

 private:
  uint64_t version_ = 0;
  std::deque<std::string> nodes_;
};

}  // namespace postern::routing
