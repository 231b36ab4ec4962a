#include "nodes/approval/policy_edit.h"

#include <algorithm>

namespace postern::approval {
namespace {

constexpr std::string_view kEgressNote = "postern/admission-egress";
constexpr std::string_view kIngressNote = "postern/admission-ingress";

std::string noteIn(const json::Value& policy, std::string_view key) {
  const auto* notes = json::at(policy, "/metadata/annotations").if_object();
  const json::Value* note = notes != nullptr ? notes->if_contains(key) : nullptr;
  return note != nullptr ? json::text(*note, "") : "";
}

json::Value readNote(const json::Value& policy, std::string_view key) {
  return json::parse(noteIn(policy, key)).value_or(nullptr);
}

Ranges rangesIn(const json::Value& value, std::string_view pointer) {
  const auto texts = json::texts(value, pointer);
  return {texts.begin(), texts.end()};
}

json::Array listOf(const Ranges& ranges) { return json::arrayOf({ranges.begin(), ranges.end()}); }

Ranges without(Ranges ranges, const Ranges& others) {
  std::erase_if(ranges, [&](const std::string& range) { return others.contains(range); });
  return ranges;
}

Ranges allIn(const RangesByNode& sources) {
  Ranges all;
  for (const auto& [node, ranges] : sources) all.insert(ranges.begin(), ranges.end());
  return all;
}

// Brings lists to hold the wanted ranges. A note has those that were wanted last time, and as
// "found" those of them that the user had written, which are never removed.
class Reconciler {
 public:
  Reconciler(const json::Value& policy, std::string_view noteKey, const Ranges& formerlyWanted)
      : policy_(policy),
        noteKey_(noteKey),
        ours_(without(formerlyWanted, rangesIn(readNote(policy, noteKey), "/found"))) {}

  // `rangeAt` says where an item has its range, and `itemFor` makes one.
  void reconcile(json::Array& list, Ranges wanted, std::string_view rangeAt,
                 json::Value (*itemFor)(const std::string&)) {
    json::Array kept;
    for (const json::Value& item : list) {
      const std::string range = json::text(item, rangeAt);
      const bool isWanted = wanted.erase(range) > 0;
      if (isWanted && !ours_.contains(range)) found_.insert(range);
      if (isWanted || !ours_.contains(range)) {
        kept.push_back(item);
      } else {
        edit_.removed.insert(range);
      }
    }
    for (const std::string& range : wanted) kept.push_back(itemFor(range));
    edit_.added.merge(wanted);
    list = std::move(kept);
  }

  PolicyEdit finish(std::string_view side, json::Array rules, json::Object note) && {
    note["found"] = listOf(found_);
    const std::string text = json::serialize(note);
    if (edit_.added.empty() && edit_.removed.empty() && text == noteIn(policy_, noteKey_))
      return edit_;
    edit_.patch =
        json::Object{{"metadata", json::Object{{"annotations", json::Object{{noteKey_, text}}}}},
                     {"spec", json::Object{{side, std::move(rules)}}}};
    return std::move(edit_);
  }

 private:
  const json::Value& policy_;
  std::string_view noteKey_;
  Ranges ours_;
  Ranges found_;
  PolicyEdit edit_;
};

Result<> checkGoverns(const json::Value& policy, std::string_view type) {
  if (std::ranges::count(json::texts(policy, "/spec/policyTypes"), type) > 0) return {};
  return fail(Fault::Invalid, "its policyTypes lack {}", type);
}

}  // namespace

Result<PolicyEdit> exceptFromEgress(const json::Value& policy, const Ranges& ranges) {
  TRY(checkGoverns(policy, "Egress"));
  Reconciler reconciler(policy, kEgressNote, rangesIn(readNote(policy, kEgressNote), "/ranges"));
  Ranges placed;
  json::Array rules = json::items(policy, "/spec/egress");
  for (json::Value& rule : rules) {
    const bool goesAnywhere = json::items(rule, "/to").empty();
    if (goesAnywhere && json::items(rule, "/ports").empty())
      return fail(Fault::Invalid, "an egress rule with no `to` allows everything, nodes too");
    if (goesAnywhere) continue;
    for (json::Value& peer : rule.at("to").as_array()) {
      const std::string block = json::text(peer, "/ipBlock/cidr");
      if (block != "0.0.0.0/0" && block != "::/0") continue;
      Ranges ofFamily = ranges;
      std::erase_if(ofFamily,
                    [&](const auto& one) { return one.contains(':') != block.contains(':'); });
      placed.insert(ofFamily.begin(), ofFamily.end());
      json::Array except = json::items(peer, "/ipBlock/except");
      reconciler.reconcile(except, std::move(ofFamily), "",
                           [](const std::string& range) { return json::Value(range); });
      peer.at("ipBlock").as_object()["except"] = std::move(except);
    }
  }
  return std::move(reconciler).finish("egress", std::move(rules), {{"ranges", listOf(placed)}});
}

Result<PolicyEdit> allowInIngress(const json::Value& policy, const RangesByNode& sources) {
  TRY(checkGoverns(policy, "Ingress"));
  json::Array rules = json::items(policy, "/spec/ingress");
  if (rules.empty()) return fail(Fault::Invalid, "it has no ingress rule to add sources to");
  if (json::items(rules[0], "/from").empty())
    return fail(Fault::Invalid, "its first ingress rule has no `from`, and so allows everyone");
  json::Object byNode;
  for (const auto& [node, ranges] : sources) byNode[node] = listOf(ranges);
  Reconciler reconciler(policy, kIngressNote, allIn(sourcesAllowedIn(policy)));
  json::Array& from = rules[0].at("from").as_array();
  reconciler.reconcile(from, allIn(sources), "/ipBlock/cidr", [](const std::string& range) {
    return json::Value(json::Object{{"ipBlock", json::Object{{"cidr", range}}}});
  });
  if (from.empty())
    return fail(Fault::Invalid, "its first ingress rule would be left empty, and allow everyone");
  return std::move(reconciler).finish("ingress", std::move(rules), {{"nodes", std::move(byNode)}});
}

RangesByNode sourcesAllowedIn(const json::Value& policy) {
  RangesByNode sources;
  const json::Value note = readNote(policy, kIngressNote);
  if (const auto* nodes = json::at(note, "/nodes").if_object()) {
    for (const auto& entry : *nodes) sources[entry.key()] = rangesIn(entry.value(), "");
  }
  return sources;
}

}  // namespace postern::approval
