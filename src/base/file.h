#pragma once

#include <string>
#include <string_view>

#include "base/descriptor.h"
#include "base/error.h"

// All of these block. On a loop, call them through a HelperPool.
namespace postern {

// True for a symbolic link too, even a broken one.
bool pathExists(const std::string& path);
bool isSymlink(const std::string& path);
std::string absolutePath(const std::string& path);
std::string parentOf(const std::string& path);

constexpr size_t kLargestFile = size_t{4} << 20;
// At most that. A missing file is Fault::NotFound.
Result<std::string> readFile(const std::string& path);

// Replaces the file at once and durably, with mode 0600, unless it already holds this text.
// Makes the folders above it.
Result<> writeFile(const std::string& path, std::string_view text);

// With mode 0700.
Result<> makeFolders(const std::string& path);

// Whether files could be written in this folder, which need not exist yet. Changes nothing.
Result<> checkWritable(const std::string& folder);

// Keeps other Postern processes out of a folder while the descriptor lives. Fails with
// Fault::Conflict if one is there, unless told to wait for it.
Result<Descriptor> lockFolder(const std::string& folder, bool wait = false);

// Writes all of the text to a blocking descriptor.
Result<> writeAll(int fd, std::string_view text);

}  // namespace postern
