#include "nodes/join/server/static_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include "async/connection_share.h"
#include "auth/holder.h"
#include "base/encoding.h"
#include "base/text.h"

namespace postern::join {
namespace {

constexpr size_t kMostListed = 10'000;

// A file, or a folder's listing.
struct Found {
  std::shared_ptr<Descriptor> file;
  size_t size = 0;
  std::string listing;
};

class FileBody final : public Source {
 public:
  FileBody(HelperPool& disk, Found found, std::unique_ptr<FairShare::Slot> place)
      : disk_(disk), file_(std::move(found.file)), size_(found.size), place_(std::move(place)) {}

  Task<Result<Bytes>> read() override {
    if (exhausted()) co_return Bytes();
    auto work = [file = file_, offset = offset_,
                 count = std::min(size_ - offset_, Bytes::kBatch)]() -> Result<Bytes> {
      Bytes bytes = Bytes::withCapacity(count);
      const ssize_t got =
          ::pread(file->get(), bytes.room().data(), count, static_cast<off_t>(offset));
      if (got <= 0) return fail(Fault::Broken, "the file was cut short while it was read");
      bytes.commit(static_cast<size_t>(got));
      return bytes;
    };
    CO_TRY_ASSIGN(Bytes bytes, co_await disk_.run(std::move(work)));
    offset_ += bytes.size();
    co_return bytes;
  }
  [[nodiscard]] bool exhausted() const override { return offset_ == size_; }

 private:
  HelperPool& disk_;
  std::shared_ptr<Descriptor> file_;
  size_t size_;
  size_t offset_ = 0;
  std::unique_ptr<FairShare::Slot> place_;
};

std::string listingOf(const Descriptor& folder) {
  std::set<std::string> lines;
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(
      ::fdopendir(::fcntl(folder.get(), F_DUPFD_CLOEXEC, 0)), ::closedir);
  while (const dirent* entry = entries ? ::readdir(entries.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name == "." || name == ".." || entry->d_type == DT_LNK) continue;
    const char* slash = entry->d_type == DT_DIR ? "/" : "";
    lines.insert(fmt::format("<a href=\"{0}{2}\">{1}{2}</a>\n", percentEncode(name),
                             withoutMarkup(readable(name, 1024)), slash));
    if (lines.size() == kMostListed) break;
  }
  return fmt::format("<pre>\n{}</pre>\n", fmt::join(lines, ""));
}

// One segment at a time, so that no link is followed on the way either.
Result<Found> findBeneath(const std::string& folder, const std::string& path) {
  const auto missing = fail(Fault::NotFound, "there is no such file");
  Descriptor current(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  for (const std::string_view segment : splitAt(path, '/')) {
    if (segment == ".." || segment.contains('\0')) return missing;
    // Not blocking, as it might be a pipe.
    constexpr int kFlags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    const std::string name(segment.empty() ? "." : segment);
    current = Descriptor(::openat(current.get(), name.c_str(), kFlags));
  }
  struct stat status{};
  if (!current || ::fstat(current.get(), &status) != 0) return missing;
  if (S_ISDIR(status.st_mode)) return Found{.listing = listingOf(current)};
  if (!S_ISREG(status.st_mode)) return missing;
  return Found{std::make_shared<Descriptor>(std::move(current)),
               static_cast<size_t>(status.st_size)};
}

}  // namespace

Task<Result<http::Response>> StaticFiles::serve(std::string path, const auth::Peer& peer) {
  CO_TRY_ASSIGN(auto place, sending_.take(auth::holderOf(peer), peer.share->displaced()));
  auto find = [this, path] { return findBeneath(folder_, path); };
  CO_TRY_ASSIGN(Found found, co_await disk_.run(std::move(find)));
  if (found.file) {
    // Never a type that a browser would run: this is the API's origin too.
    http::Response response = http::Response::of(200, "application/octet-stream", "");
    response.headers.set("content-length", std::to_string(found.size));
    response.body = std::make_unique<FileBody>(disk_, std::move(found), std::move(place));
    co_return response;
  }
  if (path.empty() || path.ends_with('/')) {
    co_return http::Response::of(200, "text/html; charset=utf-8", found.listing);
  }
  const std::string name = percentEncode(path.substr(path.rfind('/') + 1));
  co_return http::Response{.status = 301, .headers = {{"location", name + "/"}}};
}

}  // namespace postern::join
