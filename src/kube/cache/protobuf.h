#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Reads and edits protobuf by its fields' numbers, so that all other fields stay as they are. A
// message that is malformed has no fields.
namespace postern::kube::cache::protobuf {

// Of a message, a string or bytes.
std::vector<std::string_view> allOf(std::string_view message, uint32_t field);
// The first, by a path through nested messages. Empty if it is absent.
std::string_view at(std::string_view message, std::initializer_list<uint32_t> path);
bool isWellFormed(std::string_view message);

std::string field(uint32_t number, std::string_view value);
std::string numberField(uint32_t number, uint64_t value);

// With each value of that field replaced.
std::string edited(std::string_view message, uint32_t number,
                   const std::function<std::string(std::string_view)>& edit);
// With `encoded`, such as field() gives, in place of all of that number.
std::string with(std::string_view message, uint32_t number, std::string_view encoded);

void appendVarint(std::string& text, uint64_t value);
// Takes it from the front. Nothing if it is cut short, or too long.
std::optional<uint64_t> takeVarint(std::string_view& text);

}  // namespace postern::kube::cache::protobuf
