#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <tuple>

#include "base/file_batch.h"

namespace postern {
namespace {

constexpr std::string_view kDraftPrefix = ".postern-draft-";

std::unexpected<Error> fileError(std::string_view action, const std::string& path) {
  const int code = errno;
  return fail(code == ENOENT ? Fault::NotFound : Fault::Internal, "cannot {} {}: {}", action, path,
              describeErrno(code));
}

Descriptor openFolder(const std::string& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

// A new name is durable only once its folder is.
Result<> syncFolder(const std::string& folder) {
  if (::fsync(openFolder(folder).get()) != 0) return fileError("sync", folder);
  return {};
}

}  // namespace

bool pathExists(const std::string& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0;
}

bool isSymlink(const std::string& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode);
}

std::string absolutePath(const std::string& path) {
  std::string absolute = std::filesystem::absolute(path.empty() ? "." : path).lexically_normal();
  if (absolute.size() > 1 && absolute.ends_with('/')) absolute.pop_back();
  return absolute;
}

std::string parentOf(const std::string& path) {
  return std::filesystem::path(absolutePath(path)).parent_path();
}

Result<std::string> readFile(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return fileError("read", path);
  std::string text;
  std::array<char, 8192> chunk{};
  while (const ssize_t count = ::read(file.get(), chunk.data(), chunk.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return fileError("read", path);
    text.append(chunk.data(), static_cast<size_t>(count));
    if (text.size() > kLargestFile) return fail(Fault::TooLarge, "{} is larger than 4 MiB", path);
  }
  return text;
}

Result<> writeAll(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = ::write(fd, text.data(), text.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return fail(Fault::Internal, "{}", describeErrno(errno));
    text.remove_prefix(static_cast<size_t>(count));
  }
  return {};
}

void removeAbandonedDrafts(const std::string& folder) {
  std::error_code problem;
  for (std::filesystem::directory_iterator entry(folder, problem), end; !problem && entry != end;
       entry.increment(problem)) {
    if (!entry->path().filename().native().starts_with(kDraftPrefix)) continue;
    const char* path = entry->path().c_str();
    const Descriptor draft(::open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    if (draft && ::flock(draft.get(), LOCK_EX | LOCK_NB) == 0) ::unlink(path);
  }
}

FileBatch::Draft::~Draft() {
  if (!path.empty()) ::unlink(path.c_str());
}

Result<> FileBatch::Draft::write(std::string_view text) {
  // Until it is locked, another writer may take it for abandoned.
  do {
    std::string name = fmt::format("{}/{}XXXXXX", parentOf(target), kDraftPrefix);
    file = Descriptor(::mkostemp(name.data(), O_CLOEXEC));
    if (!file) return fileError("write", target);
    path = std::move(name);
    ::flock(file.get(), LOCK_EX);
  } while (!pathExists(path));
  if (!writeAll(file.get(), text) || ::fsync(file.get()) != 0) return fileError("write", target);
  return {};
}

Result<> FileBatch::add(const std::string& path, std::string_view text) {
  const std::string folder = parentOf(path);
  drafts_.remove_if([&](const Draft& earlier) { return earlier.target == path; });
  removeAbandonedDrafts(folder);
  if (const auto present = readFile(path); present && *present == text) return {};
  TRY(makeFolders(folder));
  Result<> written = drafts_.emplace_back(path).write(text);
  if (!written) drafts_.pop_back();
  return written;
}

Result<> FileBatch::commit() {
  for (; !drafts_.empty(); drafts_.pop_front()) {
    Draft& draft = drafts_.front();
    if (::rename(draft.path.c_str(), draft.target.c_str()) != 0) {
      return fileError("write", draft.target);
    }
    draft.path.clear();
    TRY(syncFolder(parentOf(draft.target)));
  }
  return {};
}

Result<> writeFile(const std::string& path, std::string_view text) {
  FileBatch batch;
  TRY(batch.add(path, text));
  return batch.commit();
}

Result<> makeFolders(const std::string& path) {
  if (pathExists(path)) return {};
  TRY(makeFolders(parentOf(path)));
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
    return fileError("make the folder", path);
  }
  std::ignore = syncFolder(parentOf(path));  // It may be one that this user cannot read.
  return {};
}

Result<> checkWritable(const std::string& folder) {
  if (!pathExists(folder)) return checkWritable(parentOf(folder));
  if (!openFolder(folder) || ::access(folder.c_str(), W_OK) != 0) {
    return fileError("write in", folder);
  }
  return {};
}

Result<Descriptor> lockFolder(const std::string& folder, bool wait) {
  Descriptor lock = openFolder(folder);
  if (!lock) return fileError("open", folder);
  if (::flock(lock.get(), wait ? LOCK_EX : LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) return fileError("lock", folder);
  return fail(Fault::Conflict, "another Postern process is using {}", folder);
}

}  // namespace postern
