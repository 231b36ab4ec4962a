#pragma once

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <span>
#include <vector>

namespace postern::routing {

// Who claims each key, earliest first. A claimant keeps its place for as long as it keeps its
// claim, so a later claim never displaces a live one.
template <typename Key, typename Claimant>
class Claims {
 public:
  // Changes what one claimant claims from `before`, which must be all that it has, to `after`. A
  // whole fleet may share a private address, so only a withdrawal searches a line.
  void change(const Claimant& claimant, const std::vector<Key>& before,
              const std::vector<Key>& after) {
    for (const Key& key : before) {
      const auto line = lines_.find(key);
      if (line == lines_.end() || std::ranges::count(after, key) > 0) continue;
      std::erase(line->second, claimant);
      if (line->second.size() < 2) contested_.erase(key);
      if (line->second.empty()) lines_.erase(line);
    }
    for (const Key& key : after) {
      if (std::ranges::count(before, key) > 0) continue;
      std::vector<Claimant>& line = lines_[key];
      if (line.empty() || line.back() != claimant) line.push_back(claimant);
      if (line.size() > 1) contested_.insert(key);
    }
  }

  [[nodiscard]] std::span<const Claimant> of(const Key& key) const {
    const auto line = lines_.find(key);
    return line != lines_.end() ? line->second : std::span<const Claimant>();
  }

  // The keys that have more than one claimant.
  [[nodiscard]] const std::set<Key>& contested() const { return contested_; }

  // Each key that is not less than `first`, in order, with its claimants.
  [[nodiscard]] auto from(const Key& first) const {
    return std::ranges::subrange(lines_.lower_bound(first), lines_.end());
  }

  // Puts each key's claimants in the order of `rank(key, claimant)`.
  template <typename Rank>
  void reorder(Rank rank) {
    for (const Key& key : contested_) {
      std::ranges::sort(lines_.at(key), {}, [&](const Claimant& one) { return rank(key, one); });
    }
  }

  [[nodiscard]] size_t size() const { return lines_.size() + contested_.size(); }

 private:
  std::map<Key, std::vector<Claimant>> lines_;
  std::set<Key> contested_;
};

}  // namespace postern::routing
