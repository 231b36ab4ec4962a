#include "ha/rotation/encryption_metrics.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "kube/version.h"

namespace postern::rotation {
namespace {

constexpr int kFirstMinorWithHash = 34;
constexpr std::string_view kReloader = "encryption-provider-config-automatic-reload-controller";
// A process's start is counted from a boot time that is rounded down to a second.
constexpr double kErrorOfStart = 1;
// More than the step of the clock that stamps files.
constexpr double kErrorOfFileTime = 0.1;

std::optional<std::string_view> labelIn(std::string_view line, const std::string& label) {
  for (const char before : {'{', ','}) {
    if (const auto parts = cut(line, before + label + "=\""))
      return splitAt(parts->second, '"').front();
  }
  return std::nullopt;
}

// The digest in LABEL="sha256:DIGEST".
std::string digestIn(std::string_view line, const std::string& label) {
  const auto parts = cut(labelIn(line, label).value_or(""), "sha256:");
  return std::string(parts ? parts->second : "");
}

double valueIn(std::string_view line) {
  const double value = parseNumber<double>(splitAt(line, ' ').back()).value_or(0);
  return std::isfinite(value) ? value : 0;
}

LoadedFile unknownFile(std::string problem, bool needsWrite = false) {
  return {LoadedFile::Kind::Unknown, "", std::move(problem), needsWrite};
}

}  // namespace

void EncryptionMetrics::read(std::string_view line) {
  const std::string_view name = line.substr(0, line.find_first_of("{ "));
  if (name == "kubernetes_build_info") {
    minor_ = kube::minorOf(labelIn(line, "git_version").value_or("")).value_or(0);
  } else if (name == "process_start_time_seconds") {
    startedAt_ = valueIn(line);
  } else if (name == "apiserver_encryption_config_controller_last_config_info") {
    id_ = digestIn(line, "apiserver_id_hash");
    hash_ = digestIn(line, "hash");
  } else if (name ==
             "apiserver_encryption_config_controller_automatic_reload_last_timestamp_seconds") {
    id_ = digestIn(line, "apiserver_id_hash");
    if (labelIn(line, "status") == "success") reloadedAt_ = valueIn(line);
  } else if (name == "workqueue_work_duration_seconds_count") {
    if (labelIn(line, "name") == kReloader) followsFile_ = valueIn(line) > 0;
  } else if (name == "apiserver_storage_transformation_operations_total") {
    hasUsedFile_ = true;
    if (!stored_ || labelIn(line, "transformation_type") != "to_storage") return;
    const auto prefix = labelIn(line, "transformer_prefix");
    const std::string& key = stored_->writingKey;
    const bool isOfKey = key.empty() ? prefix == "" || prefix == "identity" : prefix == key + ":";
    hasWrittenWithKey_ = hasWrittenWithKey_ || isOfKey;
  }
}

LoadedFile EncryptionMetrics::conclude(double now) const {
  if (!hash_.empty()) return {LoadedFile::Kind::Known, hash_};
  if (!hasUsedFile_ && !followsFile_) {
    // A file that is not reloaded leaves no trace until something is read or written through it.
    return {LoadedFile::Kind::None, "",
            "it has loaded no encryption file; restart it with the flags that `postern "
            "apiserver-flags` now prints",
            !stored_ && minor_ < kFirstMinorWithHash};
  }
  if (!stored_) return unknownFile("it has an encryption file");
  if (!followsFile_) {
    return unknownFile(
        "it does not reload its encryption file; restart it with the flags that `postern "
        "apiserver-flags` now prints");
  }
  const double loadedAt = std::max(startedAt_ + kErrorOfStart, reloadedAt_);
  if (loadedAt <= stored_->writtenAt)
    return unknownFile("it has not loaded the present file, which it reads once a minute");
  // So this load can never pass for that of the next file, even if its clock is ahead of ours.
  if (loadedAt + kErrorOfFileTime >= now)
    return unknownFile("it has only just loaded a file, or its clock is ahead");
  if (hasWrittenWithKey_) return {LoadedFile::Kind::Known, stored_->hash};
  return unknownFile(
      "it does not write Secrets as the present file says; restart it with the flags that "
      "`postern apiserver-flags` now prints",
      /*needsWrite=*/true);
}

}  // namespace postern::rotation
