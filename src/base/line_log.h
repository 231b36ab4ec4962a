#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/metrics.h"

namespace postern {

// A file of lines that rotates, for any thread. A thread of its own makes and writes them, so no
// loop waits for a disk. What cannot be queued or written is dropped and counted. Its end writes
// what is still queued.
class LineLog {
 public:
  static constexpr size_t kLargestBacklog = size_t{16} << 20;

  struct Options {
    std::string path;  // "-" for standard output.
    size_t largestFile = size_t{100} << 20;
    unsigned backups = 10;
  };
  using Line = std::move_only_function<std::string()>;

  // Blocks. `name` is for messages and metrics.
  static Result<std::unique_ptr<LineLog>> open(std::string name, Options options);

  LineLog(std::string name, Options options)
      : name_(std::move(name)), options_(std::move(options)) {}
  LineLog(const LineLog&) = delete;
  LineLog& operator=(const LineLog&) = delete;
  ~LineLog();

  // `size` is about what the line holds in memory while it waits. False if it is dropped. An
  // owner's lines may take half of the room that the others' leave, so its flood drops only its
  // own.
  bool write(size_t size, Line line, const std::string& owner = {});
  // From a lost line until the next that is written. One past its owner's share counts for it
  // alone.
  [[nodiscard]] bool isLosingLines(const std::string& owner = {}) const;
  void report(metrics::Report& report) const;

 private:
  struct Share {
    size_t queued = 0;
    size_t beingWritten = 0;
    bool isLosing = false;
  };

  void serve();
  void releaseShares();
  void flush(const std::string& text, size_t lines);
  Result<> append(std::string_view text);
  Result<> openFile();
  Result<> rotate();
  void lose(size_t lines, std::string_view why);

  const std::string name_;
  const Options options_;
  std::atomic<uint64_t> written_ = 0;
  std::atomic<uint64_t> dropped_ = 0;
  std::atomic<bool> losing_ = false;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Line> queue_;
  size_t backlog_ = 0;
  std::map<std::string, Share> shares_;  // Of the owners that have a backlog.
  uint64_t pastShare_ = 0;
  bool stopping_ = false;

  // The writer's alone.
  Descriptor file_;
  size_t fileSize_ = 0;
  bool rotates_ = false;
  std::jthread writer_;
};

}  // namespace postern
