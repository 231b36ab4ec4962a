#include "nodes/approval/host/cri.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace postern::host::cri {
namespace {

constexpr uint32_t kFirstField = 1;
constexpr uint32_t kSecondField = 2;

// A flag for compression, and the size.
std::string prefixFor(size_t size) {
  std::string prefix(1, '\0');
  for (const int shift : {24, 16, 8, 0}) prefix += static_cast<char>(size >> shift);
  return prefix;
}

std::string asFirstField(std::string_view value) {
  std::string message;
  protozero::pbf_writer(message).add_bytes(kFirstField, value.data(), value.size());
  return message;
}

std::string framed(const std::string& message) { return prefixFor(message.size()) + message; }

// Throws protozero::exception.
std::vector<std::string> fieldsOf(std::string_view message, uint32_t number) {
  std::vector<std::string> fields;
  protozero::pbf_reader reader(message.data(), message.size());
  while (reader.next(number, protozero::pbf_wire_type::length_delimited))
    fields.push_back(reader.get_string());
  return fields;
}

std::string textOf(std::string_view message, uint32_t number) {
  const std::vector<std::string> fields = fieldsOf(message, number);
  return fields.empty() ? "" : fields.back();
}

// What `read` makes of the message in the frame.
template <typename T>
Result<T> readFrame(std::string_view response, auto read) try {
  const std::string_view message = response.substr(std::min(response.size(), prefixFor(0).size()));
  if (!response.starts_with(prefixFor(message.size()))) {
    return fail(Fault::Invalid, "the answer is not one whole gRPC message");
  }
  return read(message);
} catch (const protozero::exception& problem) {
  return fail(Fault::Invalid, "the answer is not valid protobuf: {}", problem.what());
}

}  // namespace

std::string requestFor(std::string_view image) { return framed(asFirstField(asFirstField(image))); }

std::string requestForPod(std::string_view id) { return framed(asFirstField(id)); }

std::string verboseRequest() {
  std::string message;
  protozero::pbf_writer(message).add_bool(kFirstField, true);
  return framed(message);
}

std::string emptyRequest() { return framed(""); }

Result<std::optional<std::string>> firstFieldOf(std::string_view response) {
  return readFrame<std::optional<std::string>>(response, [](std::string_view message) {
    const std::vector<std::string> fields = fieldsOf(message, kFirstField);
    return fields.empty() ? std::nullopt : std::optional(fields.front());
  });
}

Result<std::vector<std::string>> podIdsIn(std::string_view response) {
  return readFrame<std::vector<std::string>>(response, [](std::string_view message) {
    std::vector<std::string> pods = fieldsOf(message, kFirstField);
    for (std::string& pod : pods) pod = textOf(pod, kFirstField);
    return pods;
  });
}

Result<std::string> infoIn(std::string_view response, std::string_view key) {
  return readFrame<std::string>(response, [key](std::string_view message) {
    for (const std::string& entry : fieldsOf(message, kSecondField)) {
      if (textOf(entry, kFirstField) == key) return textOf(entry, kSecondField);
    }
    return std::string();
  });
}

Result<bool> namesSystemdDriver(std::string_view response) {
  return readFrame<bool>(response, [](std::string_view message) {
    const std::string ofLinux = textOf(message, kFirstField);
    // SYSTEMD is the enumeration's zero, which is seldom written.
    protozero::pbf_reader reader(ofLinux);
    return !reader.next(kFirstField, protozero::pbf_wire_type::varint) || reader.get_enum() == 0;
  });
}

}  // namespace postern::host::cri
