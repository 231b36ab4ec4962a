#pragma once

#include <list>
#include <string>
#include <string_view>

#include "base/descriptor.h"
#include "base/error.h"

namespace postern {

// Replaces several files in two steps, so that a full disk stops the change before any of it shows.
// Each text waits in a hidden draft beside its file. Every call blocks.
class FileBatch {
 public:
  // Writes a draft with mode 0600, unless the file already holds this text. Makes the folders above
  // it, and removes the drafts that a crash has left there.
  Result<> add(const std::string& path, std::string_view text);
  [[nodiscard]] bool empty() const { return drafts_.empty(); }
  // Replaces each file at once and durably, in the order of adding.
  Result<> commit();

 private:
  // Locked while it lives, and deleted if it has not replaced its file by then.
  struct Draft {
    explicit Draft(std::string replaces) : target(std::move(replaces)) {}
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();

    Result<> write(std::string_view text);

    std::string target;
    std::string path;
    Descriptor file;
  };

  std::list<Draft> drafts_;
};

// Those in this folder that no process is writing.
void removeAbandonedDrafts(const std::string& folder);

}  // namespace postern
