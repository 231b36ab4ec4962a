#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// Takes the API's objects, lists and events apart and puts them together, with no schema.
namespace postern::kube::cache {

constexpr size_t kLargestAnswer = size_t{16} << 20;
constexpr std::string_view kProtobufMagic{"k8s\0", 4};

enum class Encoding : uint8_t { Json, Protobuf };
std::optional<Encoding> encodingOf(std::string_view contentType);
std::string_view contentTypeOf(Encoding encoding);
std::string contentTypeOfWatch(Encoding encoding);

// What objects are, and how they are written.
struct Type {
  Encoding encoding = Encoding::Json;
  std::string apiVersion;
  std::string kind;  // Of one, and not of their list.

  bool operator==(const Type&) const = default;
};

// As an item of a list has it: protobuf has no envelope, and JSON may lack its kind.
struct Object {
  static Result<Object> of(Encoding encoding, std::string bytes);

  std::string key;       // "name", or "namespace/name". Empty for a bookmark or a Status.
  uint64_t version = 0;  // Zero if it has none that is a number.
  std::string bytes;
};

// One object by itself, as the answer to a `get`.
struct Document {
  static Result<Document> parse(Encoding encoding, std::string_view body);
  static std::string encode(const Type& type, std::string_view object);

  Type type;
  Object object;
};

// Or one page of it.
struct List {
  static Result<List> parse(Encoding encoding, std::string_view body);
  static std::string encode(const Type& type, uint64_t version,
                            const std::vector<std::string_view>& items);

  Type type;
  uint64_t version = 0;
  std::string next;  // Its `continue`.
  std::vector<Object> items;
};

struct Event {
  // The size of the whole frame at the front of a watch's bytes, or zero until that has come.
  static Result<size_t> sizeOfFrame(Encoding encoding, std::string_view bytes);
  static Result<Event> parse(Encoding encoding, std::string_view frame);
  static std::string encode(std::string_view verb, const Type& type, std::string_view object);
  static std::string bookmark(const Type& type, uint64_t version, bool endsInitialEvents = false);

  [[nodiscard]] bool endsInitialEvents() const;

  std::string verb;  // ADDED, MODIFIED, DELETED, BOOKMARK or ERROR.
  Document document;
};

}  // namespace postern::kube::cache
