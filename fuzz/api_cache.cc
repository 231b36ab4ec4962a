// What the API cache reads: the API's answers, a server's deltas, and its own saved values.

#include "api_cache/delta.h"
#include "api_cache/node/store.h"
#include "api_cache/node/views.h"
#include "api_cache/testing.h"
#include "scripted_peer.h"
#include "target.h"

namespace postern::fuzz {
namespace {

namespace cache = api_cache;

cache::Encoding encodingOfInput(std::string_view input) {
  return input.starts_with('{') ? cache::Encoding::Json : cache::Encoding::Protobuf;
}

// No view changes which object it is.
void checkViewsOf(const cache::Type& type, const cache::Object& object) {
  cache::Views views("CA");
  views.leadPodsTo(HostPort{"192.0.2.1", 6447});
  views.noteUnsentStatus(jsonIn(R"({"metadata":{"uid":"u"},"status":{"podIPs":[{"ip":"::2"}]}})"));
  if (const auto view = views.of(type, true, object))
    require(cache::Object::of(type.encoding, *view).value().key == object.key);
}

bool checkCachedList(std::string_view input) {
  const auto list = cache::List::parse(encodingOfInput(input), input);
  if (!accepted(list)) return false;
  std::vector<std::string> items;
  for (const cache::Object& item : list->items) {
    checkViewsOf(list->type, item);
    items.push_back(item.bytes);
  }
  const auto again =
      cache::List::parse(list->type.encoding, cache::listOf(list->type, list->version, items));
  require(again && again->version == list->version && again->items.size() == items.size());
  return true;
}

bool checkCachedEvent(std::string_view input) {
  const cache::Encoding encoding = encodingOfInput(input);
  const size_t size = cache::Event::sizeOfFrame(encoding, input).value_or(0);
  require(size <= input.size());
  const auto event = cache::Event::parse(encoding, input.substr(0, size));
  if (!accepted(event)) return false;
  const auto& [type, object] = event->document;
  checkViewsOf(type, object);
  const auto again =
      cache::Event::parse(encoding, cache::Event::encode("ADDED", type, object.bytes));
  require(again && again->document.object.key == object.key);
  return true;
}

const std::string kHeldPod = cache::objectCalled("a", 3);

Task<> encodeDelta(std::unique_ptr<Source> list, std::string held, Result<std::string>& delta) {
  const auto encoder = cache::asDelta(std::move(list), held).value();
  delta = co_await readAll(*encoder, 4 * cache::kLargestAnswer);
}

bool checkListDelta(std::string_view input) {
  const std::string digest = cache::digestOfItem(kHeldPod);
  const std::vector<cache::HeldItem> held{{digest, kHeldPod}};
  const bool isDelta = accepted(cache::applyDelta(input, held, 1 << 20));
  const std::vector<std::string_view> pieces = piecesOf(input);
  Result<std::string> delta = fail(Fault::Timeout, "unfinished");
  runFor(pieces.size(),
         encodeDelta(std::make_unique<ScriptedPeer>(pieces), describeHeld(held), delta));
  if (!accepted(delta)) return isDelta;
  require(cache::applyDelta(*delta, held, cache::kLargestAnswer).has_value());
  return true;
}

// The input is every value.
bool checkSavedCache(std::string_view input) {
  cache::Store store(1 << 20, true);
  store.load({{"ekey", std::string(input)}, {"idigest", std::string(input)}});
  const cache::Entry* entry = store.find("key");
  require(entry == nullptr || (entry->isCollection() && entry->collection.items.empty()));
  return entry != nullptr;
}

const Target kCachedObjects(
    "cached-objects", eachOf<checkCachedList, checkCachedEvent>,
    {cache::listOf(cache::typeOf("Service"), 5,
                   {cache::objectCalled("kubernetes", 3, "\x12\x04\x0a\x02\x18\x01")}),
     cache::Event::encode("ADDED", cache::typeOf("EndpointSlice", "discovery.k8s.io/v1"),
                          cache::objectCalled("a", 3, "\x12\x05\x22\x03\x22\x01u")),
     R"({"kind":"PodList","metadata":{"resourceVersion":"5"},"items":[{"metadata":{"name":"a"}}]})",
     "{\"type\":\"ADDED\",\"object\":{\"kind\":\"Pod\",\"metadata\":{\"name\":\"a\"}}}\n"});
const Target kListDelta(
    "list-delta", checkListDelta,
    {cache::listOf(cache::typeOf("Pod"), 5, {kHeldPod, cache::objectCalled("b", 4)}), "\x03x\0"s});
const Target kSavedCache("saved-cache", checkSavedCache,
                         {"\x0a\x01"
                          "0\x2a\x01"
                          "5"});

}  // namespace
}  // namespace postern::fuzz
