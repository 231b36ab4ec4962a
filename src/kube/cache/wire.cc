#include "kube/cache/wire.h"

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "base/text.h"
#include "kube/cache/json_slices.h"
#include "kube/cache/protobuf.h"

namespace postern::kube::cache {
namespace {

using protobuf::at;
using protobuf::field;

constexpr std::string_view kListSuffix = "List";
constexpr std::string_view kEndOfInitialEvents = "k8s.io/initial-events-end";
constexpr size_t kSizeOfLength = 4;

std::unexpected<Error> malformed(std::string_view what) {
  return fail(Fault::Invalid, "{} is malformed", what);
}

uint64_t versionIn(std::string_view text) { return parseNumber<uint64_t>(text).value_or(0); }

Object objectNamed(std::string_view space, std::string_view name, std::string_view version,
                   std::string bytes) {
  return {space.empty() ? std::string(name) : fmt::format("{}/{}", space, name), versionIn(version),
          std::move(bytes)};
}

std::string textIn(const json_slices::Members& members, std::string_view name) {
  const std::string_view value = json_slices::valueOf(members, name);
  return value.empty() ? "" : json::text(json::parse(value).value_or(nullptr), "");
}

json_slices::Members metadataIn(const json_slices::Members& members) {
  return json_slices::membersOf(json_slices::valueOf(members, "metadata"))
      .value_or(json_slices::Members());
}

Type typeIn(const json_slices::Members& members) {
  return {Encoding::Json, textIn(members, "apiVersion"), textIn(members, "kind")};
}

// How a built-in object begins when it is by itself. In a list it has no such members.
std::string openingOf(const Type& type) {
  std::string text =
      json::serialize(json::Object{{"kind", type.kind}, {"apiVersion", type.apiVersion}});
  text.back() = ',';
  return text;
}

Result<Document> documentOfJson(std::string_view text) {
  const auto members = json_slices::membersOf(text);
  if (!members) return malformed("an object");
  const json_slices::Members metadata = metadataIn(*members);
  Document document{typeIn(*members),
                    objectNamed(textIn(metadata, "namespace"), textIn(metadata, "name"),
                                textIn(metadata, "resourceVersion"), std::string(trim(text)))};
  // Metadata has its kind in a list too.
  if (document.type.kind.empty() || document.type.kind == "PartialObjectMetadata") return document;
  if (const std::string opening = openingOf(document.type); text.starts_with(opening))
    document.object.bytes.erase(1, opening.size() - 1);
  return document;
}

Result<List> listOfJson(std::string_view text) {
  const auto members = json_slices::membersOf(text);
  if (!members) return malformed("a list");
  const json_slices::Members metadata = metadataIn(*members);
  List list{typeIn(*members), versionIn(textIn(metadata, "resourceVersion")),
            textIn(metadata, "continue")};
  const std::string_view array = json_slices::valueOf(*members, "items");
  const auto items = json_slices::elementsOf(array.empty() || array == "null" ? "[]" : array);
  if (!items) return malformed("a list");
  for (const std::string_view item : *items) {
    TRY_ASSIGN(Document document, documentOfJson(item));
    list.items.push_back(std::move(document.object));
  }
  return list;
}

// A runtime.Unknown.
Result<std::pair<Type, std::string_view>> openEnvelope(std::string_view body) {
  if (!body.starts_with(kProtobufMagic)) return malformed("an object's envelope");
  body.remove_prefix(kProtobufMagic.size());
  if (!protobuf::isWellFormed(body) || !at(body, {3}).empty())
    return malformed("an object's envelope");
  return std::pair(
      Type{Encoding::Protobuf, std::string(at(body, {1, 1})), std::string(at(body, {1, 2}))},
      at(body, {2}));
}

}  // namespace

std::optional<Encoding> encodingOf(std::string_view contentType) {
  const std::string_view type = trim(contentType.substr(0, contentType.find(';')));
  for (const Encoding one : {Encoding::Json, Encoding::Protobuf}) {
    if (type == contentTypeOf(one)) return one;
  }
  return std::nullopt;
}

std::string_view contentTypeOf(Encoding encoding) {
  return encoding == Encoding::Json ? "application/json" : "application/vnd.kubernetes.protobuf";
}

std::string contentTypeOfWatch(Encoding encoding) {
  return fmt::format("{}{}", contentTypeOf(encoding),
                     encoding == Encoding::Protobuf ? ";stream=watch" : "");
}

Result<Object> Object::of(Encoding encoding, std::string bytes) {
  if (encoding == Encoding::Json) {
    TRY_ASSIGN(Document document, documentOfJson(bytes));
    return std::move(document.object);
  }
  if (!protobuf::isWellFormed(bytes)) return malformed("an object");
  const std::string_view metadata = at(bytes, {1});
  Object object = objectNamed(at(metadata, {3}), at(metadata, {1}), at(metadata, {6}), {});
  object.bytes = std::move(bytes);
  return object;
}

Result<Document> Document::parse(Encoding encoding, std::string_view body) {
  if (encoding == Encoding::Json) return documentOfJson(body);
  TRY_ASSIGN(const auto opened, openEnvelope(body));
  TRY_ASSIGN(Object object, Object::of(encoding, std::string(opened.second)));
  return Document{opened.first, std::move(object)};
}

std::string Document::encode(const Type& type, std::string_view object) {
  if (type.encoding == Encoding::Protobuf) {
    return std::string(kProtobufMagic) + field(1, field(1, type.apiVersion) + field(2, type.kind)) +
           field(2, object) + field(3, "") + field(4, "");
  }
  const json_slices::Members members =
      json_slices::membersOf(object).value_or(json_slices::Members());
  if (!json_slices::valueOf(members, "kind").empty()) return fmt::format("{}\n", object);
  std::string opening = openingOf(type);
  if (members.empty()) opening.back() = '}';
  return fmt::format("{}{}\n", opening, members.empty() ? "" : object.substr(1));
}

Result<List> List::parse(Encoding encoding, std::string_view body) {
  List list;
  if (encoding == Encoding::Json) {
    TRY_ASSIGN(list, listOfJson(body));
  } else {
    TRY_ASSIGN(const auto opened, openEnvelope(body));
    if (!protobuf::isWellFormed(opened.second)) return malformed("a list");
    const std::string_view metadata = at(opened.second, {1});
    list = {opened.first, versionIn(at(metadata, {2})), std::string(at(metadata, {3}))};
    for (const std::string_view item : protobuf::allOf(opened.second, 2)) {
      TRY_ASSIGN(list.items.emplace_back(), Object::of(encoding, std::string(item)));
    }
  }
  if (!list.type.kind.ends_with(kListSuffix)) return fail(Fault::Invalid, "it is no list");
  list.type.kind.resize(list.type.kind.size() - kListSuffix.size());
  for (const Object& item : list.items) {
    if (item.key.empty()) return malformed("an item's name");
  }
  return list;
}

std::string List::encode(const Type& type, uint64_t version,
                         const std::vector<std::string_view>& items) {
  const Type ofList{type.encoding, type.apiVersion, type.kind + std::string(kListSuffix)};
  const std::string number = version != 0 ? std::to_string(version) : "";
  if (type.encoding == Encoding::Protobuf) {
    std::string list = field(1, field(1, "") + field(2, number) + field(3, ""));
    for (const std::string_view item : items) list += field(2, item);
    return Document::encode(ofList, list);
  }
  std::string head =
      json::serialize(json::Object{{"kind", ofList.kind},
                                   {"apiVersion", type.apiVersion},
                                   {"metadata", json::Object{{"resourceVersion", number}}}});
  head.pop_back();
  return fmt::format("{},\"items\":[{}]}}\n", head, fmt::join(items, ","));
}

Result<size_t> Event::sizeOfFrame(Encoding encoding, std::string_view bytes) {
  size_t size = 0;
  if (encoding == Encoding::Json) {
    size = std::min(bytes.find('\n'), bytes.size()) + 1;
  } else if (bytes.size() >= kSizeOfLength) {
    for (const char octet : bytes.substr(0, kSizeOfLength))
      size = (size << 8) | static_cast<uint8_t>(octet);
    size += kSizeOfLength;
  }
  if (size > kLargestAnswer)
    return fail(Fault::TooLarge, "an event is larger than {} bytes", kLargestAnswer);
  return size <= bytes.size() ? size : 0;
}

Result<Event> Event::parse(Encoding encoding, std::string_view frame) {
  if (encoding == Encoding::Json) {
    const auto members = json_slices::membersOf(frame);
    if (!members) return malformed("an event");
    TRY_ASSIGN(Document document, documentOfJson(json_slices::valueOf(*members, "object")));
    return Event{textIn(*members, "type"), std::move(document)};
  }
  frame.remove_prefix(std::min(kSizeOfLength, frame.size()));
  TRY_ASSIGN(Document document, Document::parse(encoding, at(frame, {2, 1})));
  return Event{std::string(at(frame, {1})), std::move(document)};
}

std::string Event::encode(std::string_view verb, const Type& type, std::string_view object) {
  const std::string document = Document::encode(type, object);
  if (type.encoding == Encoding::Json)
    return fmt::format("{{\"type\":\"{}\",\"object\":{}}}\n", verb, trim(document));
  const std::string event = field(1, verb) + field(2, field(1, document));
  std::string frame;
  for (const int shift : {24, 16, 8, 0}) frame += static_cast<char>(event.size() >> shift);
  return frame + event;
}

std::string Event::bookmark(const Type& type, uint64_t version, bool endsInitialEvents) {
  if (type.encoding == Encoding::Protobuf) {
    const std::string mark =
        endsInitialEvents ? field(12, field(1, kEndOfInitialEvents) + field(2, "true")) : "";
    return encode("BOOKMARK", type, field(1, field(6, std::to_string(version)) + mark));
  }
  json::Object metadata{{"resourceVersion", std::to_string(version)}};
  if (endsInitialEvents) metadata["annotations"].emplace_object()[kEndOfInitialEvents] = "true";
  return encode("BOOKMARK", type, json::serialize(json::Object{{"metadata", std::move(metadata)}}));
}

bool Event::endsInitialEvents() const {
  return verb == "BOOKMARK" && document.object.bytes.contains(kEndOfInitialEvents);
}

}  // namespace postern::kube::cache
