#include "server/admin/node_list.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "base/encoding.h"
#include "base/keys_after.h"
#include "base/text.h"

namespace postern::admin {
namespace {

// Each is passed by at most one node.
constexpr size_t kLargestListPart = size_t{1} << 20;
constexpr size_t kLargestListPage = size_t{8} << 20;

std::vector<std::string> agentsAfter(const routing::Directory& directory, const std::string& id,
                                     size_t count) {
  std::vector<std::string> ids;
  std::ranges::set_union(keysAfter(directory.konnectivity.all(), id, count),
                         keysAfter(directory.relayed.konnectivity.all(), id, count),
                         std::back_inserter(ids));
  ids.resize(std::min(ids.size(), count));
  return ids;
}

}  // namespace

Result<Page> Page::in(const http::Query& query) {
  Page page;
  if (const std::string_view limit = query.get("limit").value_or(""); !limit.empty()) {
    page.limit = parseNumber<size_t>(limit);
    if (!page.limit)
      return fail(Fault::Invalid, "the limit \"{}\" is not a whole number", printable(limit, 80));
    if (page.limit == 0) page.limit.reset();  // As in Kubernetes.
  }
  const std::string_view token = query.get("continue").value_or("");
  if (token.empty()) return page;
  const std::optional<std::string> after = fromHex(token.substr(1));
  if (!after || (token[0] != 'n' && token[0] != 'k'))
    return fail(Fault::Invalid, "\"{}\" is not a list's continue token", printable(token, 80));
  page.isPastNodes = token[0] == 'k';
  page.after = *after;
  return page;
}

std::string Page::token() const { return (isPastNodes ? "k" : "n") + toHex(after); }

NodeListWriter::NodeListWriter(AdminContext context, Page page, MachinesByNode waiting,
                               Format format)
    : context_(context),
      rest_(std::move(page)),
      waiting_(std::make_shared<const MachinesByNode>(std::move(waiting))),
      format_(std::make_shared<const Format>(std::move(format))) {}

Task<std::string> NodeListWriter::next() {
  std::string text;
  if (section_ == Section::Head) {
    text = json::serialize(format_->head);
    text.pop_back();
    text += format_->head.empty() ? R"("items":[)" : R"(,"items":[)";
    section_ = Section::Nodes;
  }
  if (section_ == Section::Nodes) co_await writeNodes(text);
  if (section_ == Section::Agents) co_await writeAgents(text);
  co_return validUtf8(std::move(text));
}

Task<> NodeListWriter::writeNodes(std::string& text) {
  if (!rest_.isPastNodes) {
    auto names = namesAfter(context_, *waiting_, rest_.after, room());
    const std::vector<NodeView> nodes = co_await viewNodes(context_, *waiting_, std::move(names));
    for (const NodeView& node : nodes) {
      write(text, describe(context_, node, format_->detail));
      pass(node.name);
      if (room() == 0 || text.size() > kLargestListPart) break;
    }
    if (namesAfter(context_, *waiting_, rest_.after, 1).empty()) {
      rest_.isPastNodes = true;
      rest_.after.clear();
    } else if (room() > 0) {
      co_return;
    }
  }
  text += R"(],"konnectivityAgents":[)";
  needsComma_ = false;
  section_ = Section::Agents;
}

Task<> NodeListWriter::writeAgents(std::string& text) {
  const routing::Directory& directory = context_.dispatcher.directory();
  std::vector<routing::KonnectivityAgent> agents;
  std::vector<std::shared_ptr<tunnel::Tunnel>> tunnels;
  for (const std::string& id : agentsAfter(directory, rest_.after, room())) {
    const auto& own = directory.konnectivity.all();
    for (const auto& agent :
         (own.contains(id) ? own : directory.relayed.konnectivity.all()).at(id)) {
      agents.push_back(agent);
      tunnels.push_back(agent.tunnel);
    }
    pass(id);
  }
  const auto health = co_await tunnel::Tunnel::healthOf(std::move(tunnels));
  for (size_t i = 0; i < agents.size(); ++i)
    write(text, describe(context_, agents[i], health[i], format_->detail));

  const bool hasMore = !rest_.isPastNodes || !agentsAfter(directory, rest_.after, 1).empty();
  if (hasMore && room() > 0) co_return;
  text += hasMore ? fmt::format("],\"continue\":\"{}\"}}\n", rest_.token()) : "]}\n";
  section_ = Section::End;
}

void NodeListWriter::write(std::string& text, json::Object item) {
  if (format_->amend) format_->amend(item);
  const std::string written = json::serialize(json::Value(std::move(item)));
  if (std::exchange(needsComma_, true)) text += ',';
  text += written;
  bytes_ += written.size();
}

void NodeListWriter::pass(const std::string& name) {
  rest_.after = name;
  if (rest_.limit) --*rest_.limit;
}

// For this turn.
size_t NodeListWriter::room() const {
  if (!rest_.limit) return kNodesInTurn;
  return bytes_ > kLargestListPage ? 0 : std::min(*rest_.limit, kNodesInTurn);
}

}  // namespace postern::admin
