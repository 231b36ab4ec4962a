#include "kube/request_info.h"

#include <algorithm>
#include <span>

#include "base/encoding.h"
#include "base/text.h"
#include "kube/selectors.h"
#include "net/http/query.h"

namespace postern::kube {
namespace {

using Segments = std::span<const std::string_view>;

std::string_view verbOfMethod(std::string_view method) {
  if (method == "GET" || method == "HEAD") return "get";
  if (method == "POST") return "create";
  if (method == "PUT") return "update";
  if (method == "PATCH") return "patch";
  return method == "DELETE" ? "delete" : "";
}

// Fills in what the path says, and returns the segments that Kubernetes leaves unread.
Result<Segments> readResource(RequestInfo& info, Segments parts, std::string_view method) {
  const auto take = [&] {
    const std::string_view first = parts.empty() ? "" : parts.front();
    if (!parts.empty()) parts = parts.subspan(1);
    return first;
  };
  info.isResource = true;
  if (take() == "apis") info.group = take();
  info.version = take();
  const bool verbInPath = parts[0] == "watch" || parts[0] == "proxy";
  info.verb = verbInPath ? take() : verbOfMethod(method);
  if (parts.empty()) return fail(Fault::Invalid, "the path names nothing to {}", info.verb);
  if (parts[0] == "namespaces" && parts.size() > 1) {
    info.inNamespace = parts[1];
    if (parts.size() > 2 && parts[2] != "status" && parts[2] != "finalize")
      parts = parts.subspan(2);
  }
  info.resource = take();
  info.name = take();
  if (info.verb != "proxy") info.subresource = take();
  return parts;
}

bool isGoInteger(std::string_view text) {
  const bool plus = text.starts_with('+') && !text.starts_with("+-");
  return parseNumber<int64_t>(text.substr(plus ? 1 : 0)).has_value();
}

// The one object that a list's selector names, provided that all its options parse.
std::string nameInSelector(const http::Query& query) {
  const auto terms = parseFieldSelector(query.get("fieldSelector").value_or(""));
  if (!terms) return "";
  const auto named = std::ranges::find_if(
      *terms, [](const FieldTerm& term) { return term.equal && term.field == "metadata.name"; });
  if (named == terms->end() || !isLabelSelector(query.get("labelSelector").value_or("")) ||
      !isGoInteger(query.get("limit").value_or("0")) ||
      !isGoInteger(query.get("timeoutSeconds").value_or("0"))) {
    return "";
  }
  const std::string& name = named->value;
  return name == "." || name == ".." || name.find_first_of("/%") != std::string::npos ? "" : name;
}

void readCollection(RequestInfo& info, std::string_view target) {
  const http::Query query(target);
  if (info.verb == "get") {
    const std::string_view watch = query.get("watch").value_or("0");
    info.verb = watch == "0" || equalsIgnoringCase(watch, "false") ? "list" : "watch";
    info.name = nameInSelector(query);
  } else {
    info.verb = "deletecollection";
  }
  info.fieldSelector = query.get("fieldSelector").value_or("");
  info.labelSelector = query.get("labelSelector").value_or("");
}

void classify(RequestInfo& info) {
  const std::string_view verb = info.verb;
  const std::string_view part = info.subresource;
  if (info.isResource) {
    info.connects = verb == "proxy" || part == "proxy" || part == "exec" || part == "attach" ||
                    part == "portforward";
    info.isLongRunning = info.connects || verb == "watch" || part == "log";
  } else {
    info.connects = verb == "connect";
    info.isLongRunning = info.connects || info.path.starts_with("/debug/pprof/");
  }
}

// `routing` are the decoded segments that choose a handler.
Result<> checkUnambiguous(Segments routing, std::string_view rawPath) {
  const auto refuse = [](std::string_view what) {
    return fail(Fault::Invalid, "the path could be read in two ways: it has {}", what);
  };
  for (const std::string_view segment : routing) {
    rawPath.remove_prefix(1);
    const std::string_view raw = rawPath.substr(0, rawPath.find('/'));
    rawPath.remove_prefix(raw.size());
    if (raw != segment && (raw.contains("%2f") || raw.contains("%2F")))
      return refuse("an escaped slash");
    if (segment.empty()) return refuse("an empty segment");
    if (segment == "." || segment == "..") return refuse("a dot segment");
    if (raw.contains('#')) return refuse("a #");
    if (std::ranges::any_of(segment, [](unsigned char c) { return c < ' ' || c == 0x7f; })) {
      return refuse("a control character");
    }
  }
  return {};
}

}  // namespace

Result<RequestInfo> RequestInfo::parse(std::string_view method, std::string_view target) {
  const std::string_view rawPath = target.substr(0, target.find('?'));
  auto path = percentDecode(rawPath);
  if (!rawPath.starts_with('/')) return fail(Fault::Invalid, "the path must start with /");
  if (!path) return fail(Fault::Invalid, "the path has a stray %");
  // Go drops a longer query whole, and the API server would then do something else than is read
  // here.
  constexpr ptrdiff_t kMostParameters = 10'000;
  if (std::ranges::count(target.substr(rawPath.size()), '&') >= kMostParameters)
    return fail(Fault::Invalid, "the query has more than {} parameters", kMostParameters);
  RequestInfo info{.path = *std::move(path)};
  std::vector<std::string_view> parts = splitAt(std::string_view(info.path).substr(1), '/');
  if (rawPath.ends_with('/')) parts.pop_back();

  Segments routing = parts;
  if ((parts.size() >= 3 && parts[0] == "api") || (parts.size() >= 4 && parts[0] == "apis")) {
    TRY_ASSIGN(const Segments unread, readResource(info, parts, method));
    const bool proxied = info.verb == "proxy" || info.subresource == "proxy";
    if (proxied) routing = routing.first(parts.size() - unread.size());
    if (info.name.empty() && (info.verb == "get" || info.verb == "delete")) {
      readCollection(info, target);
    }
  } else {
    info.verb = lowerCase(method);
  }
  TRY(checkUnambiguous(routing, rawPath));
  classify(info);
  return info;
}

std::string RequestInfo::resourcePath() const {
  return subresource.empty() ? resource : resource + "/" + subresource;
}

}  // namespace postern::kube
