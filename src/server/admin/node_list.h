#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/json.h"
#include "net/http/query.h"
#include "server/admin/node_view.h"
#include "server/admin/nodes.h"

namespace postern::admin {

// A part of the list, which has the nodes by name, and then Konnectivity's agents by id.
struct Page {
  // From `limit` and `continue`.
  static Result<Page> in(const http::Query& query);
  // The `continue` that leads to it.
  [[nodiscard]] std::string token() const;

  std::optional<size_t> limit;
  bool isPastNodes = false;
  std::string after;
};

// Writes a page as JSON, for a PartedBody.
class NodeListWriter {
 public:
  struct Format {
    // The fields that come before the items.
    json::Object head;
    Detail detail = Detail::Full;
    // Adds to each node and agent, if it is set.
    std::function<void(json::Object&)> amend;
  };

  NodeListWriter(AdminContext context, Page page, MachinesByNode waiting, Format format);

  Task<std::string> next();
  [[nodiscard]] bool isDone() const { return section_ == Section::End; }

 private:
  enum class Section : uint8_t { Head, Nodes, Agents, End };

  Task<> writeNodes(std::string& text);
  Task<> writeAgents(std::string& text);
  void write(std::string& text, json::Object item);
  void pass(const std::string& name);
  [[nodiscard]] size_t room() const;

  AdminContext context_;
  Page rest_;
  std::shared_ptr<const MachinesByNode> waiting_;
  std::shared_ptr<const Format> format_;
  Section section_ = Section::Head;
  bool needsComma_ = false;
  size_t bytes_ = 0;
};

}  // namespace postern::admin
