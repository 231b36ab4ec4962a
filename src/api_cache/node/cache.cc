#include "api_cache/node/cache.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <tuple>
#include <utility>
#include <vector>

#include "api_cache/objects.h"
#include "base/crypto.h"
#include "base/encoding.h"
#include "base/text.h"
#include "kube/status.h"

namespace postern::api_cache {
namespace {

constexpr size_t kLargestKubeletWrite = size_t{1} << 20;
constexpr size_t kMostPagedLists = 8;
constexpr size_t kMostMisfits = 256;
constexpr Duration kTimeToRememberMisfit = 24h;
// While a server answers and its API server does not.
constexpr Duration kPauseOfWatch = 5s;
// For the EndpointSlices to follow a pod's status, and for the kubelet to have sent them all.
constexpr Duration kTimeForSlices = 5s;
constexpr Duration kTimeForStatuses = 30s;

std::string keyOfToken(std::string_view authorization) {
  return "tokens\n" + sha256(authorization);
}

struct HoldsClaim final : http::SendObserver {
  explicit HoldsClaim(std::shared_ptr<PodShare::Claim> held) : claim(std::move(held)) {}
  std::shared_ptr<PodShare::Claim> claim;
};

bool meansNoApiServer(int status) { return status >= 502 && status <= 504; }

std::unexpected<Error> neverSeen() {
  return fail(
      Fault::Unavailable,
      "the API server is out of reach, and this node's cache has no answer for this caller");
}

http::Response recalled(int status, std::string_view contentType, std::string_view body) {
  http::Response response = http::Response::of(status, contentType, body);
  response.headers.add("warning",
                       R"(299 - "the API server is out of reach; this is from the node's cache")");
  return response;
}

http::Response recalled(const Entry& answer) {
  return recalled(answer.status, answer.contentType,
                  answer.collection.items.begin()->second->bytes);
}

http::Response withBody(Upstream::Answer answer) {
  if (answer.body && !answer.body->empty()) answer.response.body = sourceOf(*answer.body);
  return std::move(answer.response);
}

http::Request copyOf(const http::Request& request, std::unique_ptr<Source> body) {
  return http::Request::of(request.head(), std::move(body));
}

// In a TokenRequest, 3 is `status`, and its 1 `token`.
std::string tokenIn(const http::Response& response, std::string_view body) {
  if (encodingOf(response.headers.get("content-type")) == Encoding::Json)
    return json::text(json::parse(body).value_or(nullptr), "/status/token");
  const Result<Document> document = Document::parse(Encoding::Protobuf, body);
  return document ? std::string(protobuf::at(document->object.bytes, {3, 1})) : "";
}

}  // namespace

Cache::Cache(Upstream& upstream, Store& store, Views& views)
    : upstream_(upstream),
      store_(store),
      views_(views),
      watches_{store, views, [this] {
                 return upstream_.isOnline() ? sleepFor(kPauseOfWatch) : upstream_.untilOnline();
               }} {
  background_.spawn(forgetStatusesOnceOnline());
}

Task<http::Response> Cache::serve(Credentials credentials, http::Request& request) {
  Result<Question> question = Question::of(identify(std::move(credentials)), request);
  if (!question) co_return kube::statusResponse(question.error());
  if (question->caller.isPod()) {
    auto claim = podShare_.admit(question->caller.name);
    if (!claim) co_return kube::statusResponse(claim.error());
    question->claim = *std::move(claim);
  }
  const bool isKubelets = question->caller.name == "kubelet";
  Result<http::Response> response;
  if (question->isPlainRead() && request.method == "GET" && !request.isUpgrade()) {
    response = co_await (question->info.verb == "watch" ? watch(*question, request)
                                                        : read(*question, request));
  } else if (isKubelets && question->is("create", "serviceaccounts/token")) {
    response = co_await requestToken(*question, request);
  } else if (isKubelets && question->is("patch", "pods/status")) {
    response = co_await patchPodStatus(*question, request);
  } else {
    response = co_await write(*question, request);
  }
  if (!response) co_return kube::statusResponse(response.error());
  response->sendObserver = std::make_unique<HoldsClaim>(question->claim);
  co_return *std::move(response);
}

// A kubelet stops watching what its pods read only as they start, and needs it again after a
// reboot.
void Cache::age(Duration time) {
  std::vector<SharedItem> pods;
  store_.forEachUnder("pods  v1\nkubelet\n", [&](std::string_view, const Entry& entry) {
    if (entry.isCollection())
      std::ranges::copy(std::views::values(entry.collection.items), std::back_inserter(pods));
  });
  for (const char* prefix : {"secrets  v1\nkubelet\n", "configmaps  v1\nkubelet\n"}) {
    store_.forEachUnder(prefix, [&](std::string_view key, Entry& entry) {
      const std::string_view name = Question::nameInKey(key);
      const auto namesIt = [&](const SharedItem& pod) { return pod->bytes.contains(name); };
      if (!name.empty() && std::ranges::any_of(pods, namesIt)) entry.unused = -time;
    });
  }
  store_.age(time);
  if (Clock::now() - misfitsSince_ < kTimeToRememberMisfit) return;
  misfits_.clear();
  misfitsSince_ = Clock::now();
}

// A pod's token changes every hour, and after a reboot it is given the last one. All that came of
// one request of the kubelet's are the same caller.
Caller Cache::identify(Credentials credentials) {
  std::string name = credentials.kind == Credentials::Kind::Kubelet ? "kubelet" : "kube-proxy";
  if (credentials.kind == Credentials::Kind::Header) {
    // The request's digest, and then the key of the token before.
    const std::string issued = answerAt(keyOfToken(credentials.text));
    const std::string own = sha256("token " + credentials.text);
    name = "pod " + (issued.empty() ? own : issued.substr(0, own.size()));
  }
  return {std::move(credentials), std::move(name)};
}

Task<Result<http::Response>> Cache::read(const Question& question, const http::Request& request) {
  Result<Upstream::Answer> answer = co_await upstream_.fetch(question, request.headers);
  if (!answer || meansNoApiServer(answer->response.status)) {
    Result<http::Response> known = recall(question);
    const auto size = known ? parseNumber<size_t>(known->headers.get("content-length")) : 0;
    if (!question.mayHold(size.value_or(0)))
      co_return fail(Fault::Busy, "pods have too many answers unread");

    if (known || !answer) co_return known;
  } else if (answer->body) {
    answer->body = keep(question, answer->response, *std::move(answer->body));
  } else {
    store_.erase(question.key());
  }
  co_return withBody(*std::move(answer));
}

std::string Cache::keep(const Question& question, const http::Response& response,
                        std::string body) {
  const std::string key = question.key();
  const bool isList = question.info.verb == "list";
  const auto encoding = encodingOf(response.headers.get("content-type"));
  if (response.status != 200) {
    if (response.status == 401) store_.erase(key);
    if (response.status == 403 || response.status == 404)
      keepAnswer(key, question.lifetime(), response, body);
    return body;
  }
  if (isList) {
    Result<List> list = encoding ? List::parse(*encoding, body) : fail(Fault::Invalid, "");
    return list ? keepList(question, *std::move(list), std::move(body)) : body;
  }
  keepAnswer(key, question.lifetime(), response, body);
  if (encoding != Encoding::Protobuf) return body;
  const Result<Document> document = Document::parse(*encoding, body);
  if (!document) return body;
  const auto view = views_.of(document->type, question.caller.isKubelet(), document->object);
  return view ? Document::encode(document->type, *view) : body;
}

std::string Cache::keepList(const Question& question, List list, std::string body) {
  const std::string key = question.key();
  Pages pages{.entry = {.collection = {list.type, list.version}, .lifetime = question.lifetime()}};
  bool isWhole = question.page.empty() && !question.isExact;
  if (auto earlier = pages_.extract(key); earlier && !question.page.empty()) {
    isWhole = earlier.mapped().next == question.page;
    pages = std::move(earlier.mapped());
  }
  std::map<std::string, std::string> views;  // By the bytes that they replace.
  for (Object& item : list.items) {
    const std::string name = item.key;
    if (auto view = views_.of(list.type, question.caller.isKubelet(), item)) {
      pages.entry.shown[name] = digestOfItem(*view);
      views[item.bytes] = *std::move(view);
    }
    pages.entry.collection.items[name] = store_.pool().share(std::move(item));
  }
  pages.bytes += body.size();
  pages.next = list.next;
  if (pages.bytes > kLargestAnswer) {
    store_.erase(key);
  } else if (isWhole && list.next.empty()) {
    store_.put(key, std::move(pages.entry));
  } else if (isWhole) {
    size_t bytes = pages.bytes;
    for (const auto& [other, earlier] : pages_) bytes += earlier.bytes;
    if (pages_.size() >= kMostPagedLists || bytes > kLargestAnswer) pages_.clear();
    pages_[key] = std::move(pages);
  }
  if (views.empty()) return body;
  const auto viewOf = [&](std::string_view item) {
    const auto found = views.find(std::string(item));
    return found != views.end() ? found->second : std::string(item);
  };
  return std::string(kProtobufMagic) +
         protobuf::edited(std::string_view(body).substr(kProtobufMagic.size()), 2,
                          [&](std::string_view all) { return protobuf::edited(all, 2, viewOf); });
}

void Cache::keepAnswer(const std::string& key, Duration lifetime, const http::Response& response,
                       std::string body) {
  store_.put(key, {.status = response.status,
                   .contentType = std::string(response.headers.get("content-type")),
                   .collection = {.items = {{"", store_.pool().share({.bytes = std::move(body)})}}},
                   .lifetime = lifetime});
}

std::string Cache::answerAt(const std::string& key) {
  const Entry* entry = store_.find(key);
  return entry != nullptr && !entry->isCollection() ? entry->collection.items.begin()->second->bytes
                                                    : "";
}

Result<http::Response> Cache::recall(const Question& question) {
  if (question.info.verb == "get" && question.info.isResource) return recallObject(question);
  Entry* entry = store_.find(question.key());
  if (entry == nullptr) return neverSeen();
  if (!entry->isCollection()) return recalled(*entry);
  // A client that has seen a later version must not be taken back in time.
  const uint64_t wanted = parseNumber<uint64_t>(question.from).value_or(0);
  if (!question.page.empty() || wanted > entry->collection.version ||
      (question.isExact && wanted != entry->collection.version))
    return neverSeen();
  std::map<std::string, std::string> views;
  std::vector<std::string_view> items;
  entry->shown.clear();
  for (const auto& [key, item] : entry->collection.items) {
    auto view = views_.of(entry->collection.type, question.caller.isKubelet(), *item);
    if (view) entry->shown[key] = digestOfItem(*view);
    items.emplace_back(view ? views[key] = *std::move(view) : item->bytes);
  }
  return recalled(200, contentTypeOf(entry->collection.type.encoding),
                  List::encode(entry->collection.type, entry->collection.version, items));
}

// An event removes the answer to an earlier `get`, so one that is there is the later word.
Result<http::Response> Cache::recallObject(const Question& question) {
  std::optional<Document> newest;
  const Entry* answer = store_.find(question.key());
  if (answer != nullptr) {
    const auto encoding = answer->status == 200 ? encodingOf(answer->contentType) : std::nullopt;
    auto document =
        encoding ? Document::parse(*encoding, answer->collection.items.begin()->second->bytes)
                 : fail(Fault::Invalid, "");
    if (!document) return recalled(*answer);
    newest = *std::move(document);
  }
  store_.forEachUnder(question.callersPrefix() + "all ", [&](std::string_view, const Entry& entry) {
    const auto found = entry.collection.items.find(question.objectKey());
    if (found != entry.collection.items.end() &&
        (!newest || found->second->version > newest->object.version))
      newest = Document{entry.collection.type, *found->second};
  });
  if (!newest) return neverSeen();
  const auto& [type, object] = *newest;
  const auto view = views_.of(type, question.caller.isKubelet(), object);
  return recalled(200, contentTypeOf(type.encoding),
                  Document::encode(type, view.value_or(object.bytes)));
}

Task<Result<http::Response>> Cache::watch(const Question& question, const http::Request& request) {
  co_await catchUp(question, request);
  http::Request forwarded = copyOf(request, nullptr);
  forwarded.headers.remove("accept-encoding");
  auto response = co_await upstream_.send(question.caller.credentials, std::move(forwarded));
  if (!response || meansNoApiServer(response->status)) {
    Result<http::Response> held = holdWatch(question);
    co_return held || !response ? std::move(held) : std::move(response);
  }
  if (response->status == 401 || response->status == 403) store_.erase(question.key());
  const auto encoding = encodingOf(response->headers.get("content-type"));
  if (response->status == 200 && response->body && encoding)
    response->body = watchBody(watches_, question, *encoding, std::move(response->body));
  co_return response;
}

// A client lists once, and may then watch for months. If the store has missed that list, or has
// fallen behind, it makes its own.
Task<> Cache::catchUp(Question question, const http::Request& request) {
  const uint64_t from = parseNumber<uint64_t>(question.from).value_or(0);
  const Entry* entry = store_.find(question.key());
  if (from == 0 || question.wantsInitialEvents || request.path().contains("/watch/") ||
      misfits_.contains(question.key()) ||
      (entry != nullptr && entry->isCollection() && entry->collection.version >= from)) {
    co_return;
  }
  const std::map<std::string, std::string> shown = entry != nullptr ? entry->shown : Entry().shown;
  question.info.verb = "list";
  question.target = fmt::format("{}?labelSelector={}&fieldSelector={}", request.path(),
                                percentEncode(question.info.labelSelector),
                                percentEncode(question.info.fieldSelector));
  http::Headers headers = request.headers;
  if (question.accept.contains("as=PartialObjectMetadata;")) {
    std::string accept;
    for (const std::string_view part : splitAt(question.accept, ';'))
      accept += fmt::format(";{}{}", part, part == "as=PartialObjectMetadata" ? "List" : "");
    headers.set("accept", accept.substr(1));
  }
  auto answer = co_await upstream_.fetch(question, headers);
  std::ignore = question.mayHold(0);
  if (!answer || answer->response.status != 200) co_return;
  if (answer->body) keep(question, answer->response, *std::move(answer->body));
  Entry* kept = store_.find(question.key());
  if (kept != nullptr) kept->shown = shown;  // The client has not seen this list.
  if (kept != nullptr && kept->collection.version >= from) co_return;
  store_.erase(question.key());
  if (misfits_.size() < kMostMisfits) misfits_.insert(question.key());
}

Result<http::Response> Cache::holdWatch(const Question& question) {
  const Entry* entry = store_.find(question.key());
  // One that is to begin with what there is falls back to a list.
  const bool isFromVersion =
      !question.wantsInitialEvents && parseNumber<uint64_t>(question.from) > 0;
  if (entry == nullptr || !entry->isCollection() || !isFromVersion) return neverSeen();
  const Encoding encoding = entry->collection.type.encoding;
  http::Response response = recalled(200, kube::cache::contentTypeOfWatch(encoding), "");
  response.headers.remove("content-length");
  response.body = watchBody(watches_, question, encoding, nullptr);
  return response;
}

Task<Result<http::Response>> Cache::requestToken(const Question& question, http::Request& request) {
  CO_TRY_ASSIGN(const std::string asked,
                co_await http::readBody(request.body, kLargestKubeletWrite));
  const std::string digest = sha256(question.info.path + "\n" + asked);
  const std::string key = question.callersPrefix() + "token " + digest;
  auto response =
      co_await upstream_.send(question.caller.credentials, copyOf(request, sourceOf(asked)));
  Result<Upstream::Answer> answer = fail(Fault::Unavailable, "");
  if (response) answer = co_await readAnswer(question, *std::move(response));
  if (!answer || meansNoApiServer(answer->response.status)) {
    const Entry* stored = store_.find(key);
    co_return stored != nullptr ? Result<http::Response>(recalled(*stored)) : neverSeen();
  }
  const std::string token = tokenIn(answer->response, answer->body.value_or(""));
  if (answer->response.status / 100 == 2 && !token.empty()) {
    // A pod reads its new token within minutes, so the one before the last is of no more use.
    const std::string newest = keyOfToken("Bearer " + token);
    const std::string last = keyOfToken("Bearer " + tokenIn(answer->response, answerAt(key)));
    const std::string ofLast = answerAt(last);
    if (last != newest && ofLast.size() > digest.size()) store_.erase(ofLast.substr(digest.size()));
    keepAnswer(key, question.lifetime(), answer->response, answer->body.value_or(""));
    keepAnswer(newest, question.lifetime(), {}, digest + last);
  } else if (answer->response.status != 429 && answer->response.status < 500) {
    store_.erase(key);
  }
  co_return withBody(*std::move(answer));
}

// It is refused like any write, so the kubelet sends it again, and converges by itself.
Task<Result<http::Response>> Cache::patchPodStatus(const Question& question,
                                                   http::Request& request) {
  CO_TRY_ASSIGN(const std::string body,
                co_await http::readBody(request.body, kLargestKubeletWrite));
  const json::Value patch = json::parse(body).value_or(nullptr);
  request.body = sourceOf(body);
  auto response = co_await write(question, request);
  if (!response || meansNoApiServer(response->status)) {
    views_.noteUnsentStatus(patch);
  } else if (views_.hasUnsentStatuses()) {
    background_.spawn(forgetStatusSoon(json::text(patch, "/metadata/uid")));
  }
  co_return response;
}

Task<Result<http::Response>> Cache::write(const Question& question, http::Request& request) {
  auto response = co_await upstream_.send(question.caller.credentials,
                                          copyOf(request, std::move(request.body)));
  if (!response) {
    co_return fail(
        Fault::Unavailable,
        "the API server is out of reach, and this node's cache answers only reads of objects: {}",
        response.error().message);
  }
  if (response->status / 100 != 2 || !question.changesObject()) co_return response;
  if (question.info.verb == "delete") {
    store_.erase(question.key());
    co_return response;
  }
  // The caller now knows better than its last `get`. A kubelet that is told again that it has no
  // CSINode would exit.
  CO_TRY_ASSIGN(Upstream::Answer answer, co_await readAnswer(question, *std::move(response)));
  const http::Response got{.headers = answer.response.headers};
  const auto encoding = encodingOf(got.headers.get("content-type")).value_or(Encoding::Json);
  if (const auto document = Document::parse(encoding, answer.body.value_or(""))) {
    const std::string key = question.keyOfObject(document->object.key);
    if (store_.find(key) != nullptr) keepAnswer(key, question.lifetime(), got, *answer.body);
  }
  co_return withBody(std::move(answer));
}

Task<> Cache::forgetStatusSoon(std::string podUid) {
  co_await sleepFor(kTimeForSlices);
  if (upstream_.isOnline()) views_.forgetUnsentStatus(podUid);
}

// The kubelet sends no patch for a pod that is gone, or is again as the server has it.
Task<> Cache::forgetStatusesOnceOnline() {
  for (;;) {
    while (!views_.hasUnsentStatuses()) co_await views_.changed().wait();
    co_await upstream_.untilOnline();
    const auto since = Clock::now();
    co_await sleepFor(kTimeForStatuses);
    if (upstream_.isOnline()) views_.forgetUnsentStatusesBefore(since);
  }
}

}  // namespace postern::api_cache
