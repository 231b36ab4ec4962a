#include "base/line_log.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include <bit>
#include <cstdio>
#include <utility>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

namespace postern {

Result<std::unique_ptr<LineLog>> LineLog::open(std::string name, Options options) {
  auto log = std::make_unique<LineLog>(std::move(name), std::move(options));
  TRY(log->openFile());
  log->writer_ = std::jthread(&LineLog::serve, log.get());
  return log;
}

LineLog::~LineLog() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  wake_.notify_one();
}

bool LineLog::write(size_t size, Line line, const std::string& owner) {
  std::unique_lock lock(mutex_);
  if (const auto own = shares_.find(owner); own != shares_.end()) {
    Share& share = own->second;
    if (backlog_ + size + share.queued + share.beingWritten > kLargestBacklog) {
      share.isLosing = true;
      ++dropped_;
      const uint64_t count = ++pastShare_;
      lock.unlock();
      if (std::has_single_bit(count)) {
        log::error("the {} log is losing lines of {}, who has its share of the queue; {} so far",
                   name_, printable(owner, 300), count);
      }
      return false;
    }
  }
  if (backlog_ + size > kLargestBacklog) {
    lock.unlock();
    lose(1, "its queue is full");
    return false;
  }
  backlog_ += size;
  if (!owner.empty()) shares_[owner].queued += size;
  queue_.push_back(std::move(line));
  if (queue_.size() == 1) wake_.notify_one();
  return true;
}

bool LineLog::isLosingLines(const std::string& owner) const {
  if (losing_) return true;
  const std::scoped_lock lock(mutex_);
  const auto own = shares_.find(owner);
  return own != shares_.end() && own->second.isLosing;
}

void LineLog::serve() {
  ::pthread_setname_np(::pthread_self(), "request-log");
  std::unique_lock lock(mutex_);
  for (;;) {
    wake_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (queue_.empty()) return;
    std::vector<Line> batch = std::exchange(queue_, {});
    const size_t taken = backlog_;
    for (auto& [owner, share] : shares_) share.beingWritten = std::exchange(share.queued, 0);
    lock.unlock();
    std::string text;
    size_t lines = 0;
    for (Line& make : batch) {
      const std::string line = validUtf8(std::exchange(make, nullptr)()) + "\n";
      if (lines > 0 && fileSize_ + text.size() + line.size() > options_.largestFile) {
        flush(std::exchange(text, {}), std::exchange(lines, 0));
      }
      text += line;
      ++lines;
    }
    flush(text, lines);
    lock.lock();
    backlog_ -= taken;
    releaseShares();
  }
}

void LineLog::releaseShares() {
  std::erase_if(shares_, [](const auto& entry) { return entry.second.queued == 0; });
  for (auto& [owner, share] : shares_) share = {.queued = share.queued};
}

void LineLog::flush(const std::string& text, size_t lines) {
  if (const auto appended = append(text); !appended) {
    lose(lines, appended.error().message);
    return;
  }
  written_ += lines;
  if (losing_.exchange(false)) log::info("the {} log is being written again", name_);
}

Result<> LineLog::append(std::string_view text) {
  if (!file_) TRY(openFile());
  if (rotates_ && fileSize_ > 0 && fileSize_ + text.size() > options_.largestFile) TRY(rotate());
  const auto written = writeAll(file_.get(), text);
  if (written) {
    if (rotates_) fileSize_ += text.size();
    return {};
  }
  // Half a line would spoil the next one too.
  if (rotates_) std::ignore = ::ftruncate(file_.get(), static_cast<off_t>(fileSize_));
  file_ = Descriptor();
  return written.error().within("cannot write {}", options_.path);
}

Result<> LineLog::openFile() {
  const std::string& path = options_.path;
  if (path != "-") TRY(makeFolders(parentOf(path)));
  file_ = Descriptor(path == "-"
                         ? ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                         : ::open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600));
  if (!file_) return fail(Fault::Internal, "cannot open {}: {}", path, describeErrno(errno));
  // Not a device, a pipe, or a link such as /dev/stdout.
  struct stat status{};
  rotates_ = path != "-" && ::lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
  fileSize_ = rotates_ ? static_cast<size_t>(status.st_size) : 0;
  return {};
}

Result<> LineLog::rotate() {
  const auto nameOf = [this](unsigned age) {
    return age == 0 ? options_.path : fmt::format("{}.{}", options_.path, age);
  };
  for (unsigned age = options_.backups; age > 0; --age) {
    if (std::rename(nameOf(age - 1).c_str(), nameOf(age).c_str()) == 0 || errno == ENOENT) continue;
    return fail(Fault::Internal, "cannot rename {}: {}", nameOf(age - 1), describeErrno(errno));
  }
  return openFile();
}

void LineLog::lose(size_t lines, std::string_view why) {
  dropped_ += lines;
  if (!losing_.exchange(true)) log::error("the {} log is losing lines: {}", name_, why);
}

void LineLog::report(metrics::Report& report) const {
  report.counter({"postern_log_lines_total", "Lines written."}, {{"log", name_}}, written_.load());
  report.counter({"postern_log_lines_dropped_total", "Lines lost to a full queue or a bad disk."},
                 {{"log", name_}}, dropped_.load());
}

}  // namespace postern
