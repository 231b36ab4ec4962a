#include "api_cache/delta.h"

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>

#include "api_cache/objects.h"
#include "base/crypto.h"
#include "base/encoding.h"

namespace postern::api_cache {
namespace {

// Enough to tell items apart nearly always. The check at the end catches the rest.
constexpr size_t kSizeOfPrefix = 4;
constexpr uint64_t kSecondField = (2 << 3) | 2;
constexpr size_t kLongestFieldHead = 20;
// Twice what etcd takes.
constexpr size_t kLargestItem = size_t{3} << 20;

// A record begins with a varint: 0 for the end, 1 for the item after the last, 2 for the one whose
// index follows, or 2 more than the size of the bytes that follow.
enum Record : uint8_t { Last, NextItem, AnyItem };

class DeltaEncoder final : public Source {
 public:
  DeltaEncoder(std::unique_ptr<Source> list, std::string_view prefixes) : list_(std::move(list)) {
    for (size_t index = 0; index < prefixes.size() / kSizeOfPrefix; ++index)
      held_.emplace(prefixes.substr(index * kSizeOfPrefix, kSizeOfPrefix), index);
  }

  Task<Result<Bytes>> read() override {
    std::string output;
    while (output.empty() && !hasEnded_) {
      CO_TRY_ASSIGN(const Bytes more, co_await list_->read());
      input_ += more.view();
      std::string_view rest = input_;
      while (takeField(rest, output)) {
      }
      input_.erase(0, input_.size() - rest.size());
      hasEnded_ = more.empty();
      if (input_.size() > (hasEnded_ ? 0 : kLargestItem))
        co_return fail(Fault::Broken, "the API server's list is malformed");
      if (hasEnded_) output += static_cast<char>(Last) + check_;
    }
    co_return Bytes(output);
  }

 private:
  // The list is the envelope's second field, and each item is the list's.
  bool takeField(std::string_view& input, std::string& output) {
    if (!hasMagic_) {
      hasMagic_ = input.starts_with(kProtobufMagic);
      if (hasMagic_) copy(input, kProtobufMagic.size(), output);
      return hasMagic_;
    }
    if (input.empty()) return false;
    std::string_view rest = input.substr(0, kLongestFieldHead);
    const size_t before = rest.size();
    const auto tag = protobuf::takeVarint(rest);
    const auto size = tag ? protobuf::takeVarint(rest) : std::nullopt;
    if (!size) return false;
    const size_t head = before - rest.size();
    if (tag == kSecondField && !std::exchange(isInList_, true)) {
      copy(input, head, output);
      return true;
    }
    if (*size > input.size() - head) return false;
    const std::string digest = digestOfItem(input.substr(head, *size));
    const auto held = held_.find(digest.substr(0, kSizeOfPrefix));
    if (tag != kSecondField || held == held_.end()) {
      copy(input, head + *size, output);
      return true;
    }
    output += static_cast<char>(held->second == next_ ? NextItem : AnyItem);
    if (held->second != next_) protobuf::appendVarint(output, held->second);
    next_ = held->second + 1;
    check_ = digestOfItem(check_ + digest);
    input.remove_prefix(head + *size);
    return true;
  }

  static void copy(std::string_view& input, size_t size, std::string& output) {
    protobuf::appendVarint(output, size + AnyItem);
    output += input.substr(0, size);
    input.remove_prefix(size);
  }

  std::unique_ptr<Source> list_;
  std::unordered_map<std::string, size_t> held_;
  std::string input_;
  std::string check_;
  size_t next_ = 0;
  bool hasMagic_ = false;
  bool isInList_ = false;
  bool hasEnded_ = false;
};

}  // namespace

std::string describeHeld(const std::vector<HeldItem>& items) {
  std::string prefixes;
  for (const HeldItem& item : items) prefixes += item.digest.substr(0, kSizeOfPrefix);
  return toBase64(prefixes);
}

Result<std::unique_ptr<Source>> asDelta(std::unique_ptr<Source> list, std::string_view held) {
  const std::optional<std::string> prefixes = fromBase64(held);
  if (!prefixes || prefixes->size() > kMostHeldItems * kSizeOfPrefix)
    return fail(Fault::Invalid, "the list of held items is malformed");
  return std::make_unique<DeltaEncoder>(std::move(list), *prefixes);
}

Result<std::string> applyDelta(std::string_view delta, const std::vector<HeldItem>& items,
                               size_t limit) {
  std::string list;
  std::string check;
  for (size_t next = 0; list.size() <= limit;) {
    const auto record = protobuf::takeVarint(delta);
    if (record == Last && delta == check) return list;
    if (record == Last) return fail(Fault::Conflict, "an item was taken for another");
    if (record > AnyItem && *record - AnyItem <= delta.size()) {
      list += delta.substr(0, *record - AnyItem);
      delta.remove_prefix(*record - AnyItem);
      continue;
    }
    if (record == AnyItem) next = protobuf::takeVarint(delta).value_or(items.size());
    if (!record || record > AnyItem || next >= items.size())
      return fail(Fault::Invalid, "the list's delta is malformed");
    list += protobuf::field(2, items[next].bytes);
    check = digestOfItem(check.append(items[next++].digest));
  }
  return fail(Fault::TooLarge, "the list is larger than {} bytes", limit);
}

}  // namespace postern::api_cache
