#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

// Tells from an API server's metrics which encryption file it has loaded. From 1.34 they have the
// file's hash. Before that they have only when it was loaded, and which keys have been written
// with, which a write of a Secret brings up to date. Does no I/O.
namespace postern::rotation {

// This server's own file. Times are in seconds since 1970.
struct StoredEncryptionFile {
  std::string hash;
  std::string writingKey;  // Its name. Empty if Secrets are written unencrypted.
  double writtenAt = 0;
};

struct LoadedFile {
  enum class Kind : uint8_t {
    None,
    Known,    // By its hash.
    Unknown,  // It has one, which is not shown to be this server's.
  };

  Kind kind = Kind::None;
  std::string hash;
  std::string problem;  // Unless it is known.
  // Whether the answer may be another once the API server has written a Secret.
  bool needsWrite = false;
};

class EncryptionMetrics {
 public:
  explicit EncryptionMetrics(std::optional<StoredEncryptionFile> stored)
      : stored_(std::move(stored)) {}

  void read(std::string_view line);
  [[nodiscard]] LoadedFile conclude(double now) const;

  // The digest of its identity Lease's name, if it says that; or else what tells its process from
  // the others'.
  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] std::string process() const { return std::to_string(startedAt_); }

 private:
  std::optional<StoredEncryptionFile> stored_;
  std::string id_;
  std::string hash_;
  int minor_ = 0;
  double startedAt_ = 0;
  double reloadedAt_ = 0;
  bool hasUsedFile_ = false;
  bool followsFile_ = false;
  bool hasWrittenWithKey_ = false;
};

}  // namespace postern::rotation
