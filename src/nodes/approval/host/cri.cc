#include "nodes/approval/host/cri.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace postern::host::cri {
namespace {

constexpr uint32_t kFirstField = 1;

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

}  // namespace

std::string requestFor(std::string_view image) {
  const std::string message = asFirstField(asFirstField(image));
  return prefixFor(message.size()) + message;
}

Result<std::optional<std::string>> firstFieldOf(std::string_view response) try {
  const std::string_view message = response.substr(std::min(response.size(), prefixFor(0).size()));
  if (!response.starts_with(prefixFor(message.size()))) {
    return fail(Fault::Invalid, "the answer is not one whole gRPC message");
  }
  protozero::pbf_reader reader(message.data(), message.size());
  if (!reader.next(kFirstField, protozero::pbf_wire_type::length_delimited)) return std::nullopt;
  return reader.get_string();
} catch (const protozero::exception& problem) {
  return fail(Fault::Invalid, "the answer is not valid protobuf: {}", problem.what());
}

}  // namespace postern::host::cri
