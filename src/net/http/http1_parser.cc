#include "net/http/http1_parser.h"

#include <boost/beast/http/basic_parser.hpp>
#include <limits>
#include <utility>

#include "base/text.h"

namespace postern::http {

namespace beast = boost::beast;

struct Http1Parser::State {
  virtual ~State() = default;
  virtual size_t parse(std::string_view input, beast::error_code& problem) = 0;
  virtual bool endsHere() = 0;

  Http1Head head;
  Bytes body;
  size_t headSize = 0;
  bool hasHead = false;
  bool done = false;
};

template <bool IsRequest>
class Http1Parser::Beast final : public State, beast::http::basic_parser<IsRequest> {
 public:
  explicit Beast(bool withoutBody) {
    this->header_limit(kLargestHead);
    this->body_limit(std::numeric_limits<uint64_t>::max());
    this->skip(withoutBody);
  }

  size_t parse(std::string_view input, beast::error_code& problem) override {
    // Beast 1.81 aborts if it is shown the last chunk a second time, and that is still short.
    constexpr std::string_view kShortestEnd = "0\r\n\r\n";
    if (isWithinChunkLine_ && input.starts_with('0') && input.size() < kShortestEnd.size()) {
      problem = beast::http::error::need_more;
      return 0;
    }
    const size_t used = this->put(boost::asio::const_buffer(input.data(), input.size()), problem);
    isWithinChunkLine_ = hasHead && problem == beast::http::error::need_more;
    done = this->is_done();
    return used;
  }

  bool endsHere() override { return hasHead && this->need_eof(); }

 private:
  using Text = beast::string_view;
  using Problem = beast::error_code;

  void on_request_impl(beast::http::verb /*verb*/, Text method, Text target, int version,
                       Problem& /*problem*/) override {
    head.method = method;
    head.target = target;
    head.http11 = version == 11;
  }

  void on_response_impl(int status, Text reason, int version, Problem& problem) override {
    if (status < 100) problem = beast::http::error::bad_status;
    head.status = status;
    head.reason = reason;
    head.http11 = version == 11;
  }

  void on_field_impl(beast::http::field /*field*/, Text name, Text value,
                     Problem& /*problem*/) override {
    const bool isTrailer = hasHead;
    if (!isTrailer) head.headers.add(lowerCase(name), value);
  }

  void on_header_impl(Problem& problem) override {
    hasHead = true;
    head.keepAlive = this->keep_alive();
    // Any other framing could be read one way here and another way by the next hop.
    int framings = 0;
    for (const Header& header : head.headers) {
      if (header.name == "transfer-encoding") {
        const bool plain = head.http11 && equalsIgnoringCase(header.value, "chunked");
        if (++framings > 1 || !plain) problem = beast::http::error::bad_transfer_encoding;
      } else if (header.name == "content-length") {
        const bool plain = parseNumber<uint64_t>(header.value).has_value();
        if (++framings > 1 || !plain) problem = beast::http::error::bad_content_length;
      }
    }
  }

  size_t on_body_impl(Text bytes, Problem& /*problem*/) override {
    body.append(bytes);
    return bytes.size();
  }

  size_t on_chunk_body_impl(uint64_t /*left*/, Text bytes, Problem& problem) override {
    return on_body_impl(bytes, problem);
  }

  void on_body_init_impl(const boost::optional<uint64_t>& /*size*/, Problem& /*problem*/) override {
  }
  void on_chunk_header_impl(uint64_t /*size*/, Text /*extensions*/, Problem& /*problem*/) override {
  }
  void on_finish_impl(Problem& /*problem*/) override {}

  bool isWithinChunkLine_ = false;
};

Http1Parser::Http1Parser(Expect expect) {
  if (expect == Expect::Request) {
    state_ = std::make_unique<Beast<true>>(false);
  } else {
    state_ = std::make_unique<Beast<false>>(expect == Expect::ResponseWithoutBody);
  }
}

Http1Parser::~Http1Parser() = default;

Result<> Http1Parser::feed(Bytes& input) {
  const bool hadHead = hasHead();
  while (!input.empty() && !done() && hasHead() == hadHead) {
    beast::error_code problem;
    const size_t used = state_->parse(input.view(), problem);
    input.consume(used);
    if (!hadHead) state_->headSize += used;
    const bool wantsMore = problem == beast::http::error::need_more;
    // Beast's own limit counts from wherever the last call stopped.
    const size_t held = (hadHead ? 0 : state_->headSize) + (wantsMore ? input.size() : 0);
    const size_t limit = hadHead ? kSmallMessage : kLargestHead;
    if (problem == beast::http::error::header_limit || held > limit) {
      return fail(Fault::TooLarge, "{} is larger than {} bytes",
                  hadHead ? "a chunk's line" : "the HTTP head", limit);
    }
    if (wantsMore) break;
    if (problem) return fail(Fault::Invalid, "malformed HTTP: {}", problem.message());
  }
  return {};
}

Result<> Http1Parser::finish() {
  if (!state_->endsHere()) return fail(Fault::Broken, "the connection closed within a message");
  state_->done = true;
  return {};
}

bool Http1Parser::hasHead() const { return state_->hasHead; }
bool Http1Parser::done() const { return state_->done; }
size_t Http1Parser::bytesHeld() const {
  return state_->head.target.size() + state_->head.headers.bytesHeld();
}
Http1Head Http1Parser::takeHead() { return std::move(state_->head); }
Bytes Http1Parser::takeBody() { return std::move(state_->body); }

}  // namespace postern::http
