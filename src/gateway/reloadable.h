#pragma once

#include <functional>

#include "async/helper_pool.h"
#include "base/crypto.h"
#include "base/file.h"
#include "base/last_failure.h"
#include "base/log.h"
#include "base/metrics.h"
#include "net/pki/expiry.h"

namespace postern::gateway {

template <typename T>
struct Loaded {
  T value;
  std::vector<std::string> files;  // All that it was made from.
  pki::Expiries expiries;
  // If it holds certificates that the loader issues: whether they are due, and what they are.
  std::function<bool()> isDue;
  std::string_view issued;
};

// A value that is made from files, and made again when they change or it is due. They are polled,
// which also sees a change behind a symbolic link, as in a mounted Secret.
template <typename T>
class Reloadable {
 public:
  using Loader = std::function<Result<Loaded<T>>()>;

  // Blocks. `what` is for the log.
  static Result<Reloadable> load(std::string what, Loader loader) {
    TRY_ASSIGN(Loaded<T> loaded, loader());
    return Reloadable(std::move(what), std::move(loader), std::move(loaded));
  }

  Reloadable(std::string what, Loader loader, Loaded<T> loaded)
      : what_(std::move(what)),
        loader_(std::move(loader)),
        loaded_(std::move(loaded)),
        digest_(digestOf(loaded_.files)) {}

  [[nodiscard]] const T& value() const { return loaded_.value; }
  [[nodiscard]] const pki::Expiries& expiries() const { return loaded_.expiries; }

  // Blocks. For a file that was written after the value was made, and agrees with it.
  void takeFilesAsRead() { digest_ = digestOf(loaded_.files); }

  // Keeps the counts. Nothing may be following it.
  void replaceWith(Reloadable next) {
    next.applied_ = applied_;
    next.failed_ = failed_;
    *this = std::move(next);
  }

  // Calls `apply` with each new value, for ever. Files that cannot be used change nothing.
  Task<> follow(HelperPool& disk, std::function<void(const T&)> apply) {
    for (LastFailure failure;; co_await sleepFor(1s)) {
      const bool due = loaded_.isDue && loaded_.isDue();
      if (!due && loaded_.files.empty()) continue;
      const auto known = due ? std::nullopt : std::optional(digest_);
      auto outcome = co_await disk.run(std::bind_front(reload, loader_, loaded_.files, known));
      if (failure.isNew(outcome)) {
        ++failed_;
        log::warning("cannot reload {}; the last good one stays in use: {}", what_,
                     failure.cause());
      }
      if (!outcome || !*outcome) continue;
      std::tie(loaded_, digest_) = **std::move(outcome);
      applied_ += due ? 0 : 1;
      apply(value());
      log::info("{} {}", due ? "renewed" : "reloaded", due ? loaded_.issued : what_);
    }
  }

  void report(metrics::Report& report) const {
    constexpr metrics::Metric kReloads{"postern_reloads_total", "Changes to credential files."};
    report.counter(kReloads, {{"outcome", "applied"}}, applied_);
    report.counter(kReloads, {{"outcome", "failed"}}, failed_);
  }

 private:
  using Update = std::optional<std::pair<Loaded<T>, std::string>>;

  static std::string digestOf(const std::vector<std::string>& files) {
    std::string digests;
    for (const std::string& file : files) digests += sha256(readFile(file).value_or(""));
    return digests;
  }

  // The digest is taken first, so that a change during the load is seen next time.
  static Result<Update> reload(const Loader& loader, const std::vector<std::string>& files,
                               const std::optional<std::string>& known) {
    std::string digest = digestOf(files);
    if (digest == known) return std::nullopt;
    TRY_ASSIGN(Loaded<T> loaded, loader());
    return Update(std::in_place, std::move(loaded), std::move(digest));
  }

  std::string what_;
  Loader loader_;
  Loaded<T> loaded_;
  std::string digest_;
  uint64_t applied_ = 0;
  uint64_t failed_ = 0;
};

}  // namespace postern::gateway
