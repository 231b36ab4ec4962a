#include "net/http/http2_callbacks.h"

#include <algorithm>
#include <span>

#include "base/text.h"

namespace postern::http {
namespace {

constexpr size_t kFrameHeaderSize = 9;
constexpr size_t kCostPerHeader = 32;  // As RFC 9113 counts a header list.
// So little of a write joins a batch that is full, where it would cost a system call of its own.
constexpr size_t kShortTail = 256;
// A buffer for a batch has room for this too.
constexpr size_t kLargestBatch = Bytes::kBatch + 4 * kShortTail;

Http2Session& sessionOf(void* self) { return *static_cast<Http2Session*>(self); }

bool endsStream(const nghttp2_frame* frame) {
  return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
         (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

// nghttp2 has checked only its start, so it must be one whose meaning nghttp2 does not act on.
bool allowsLongValue(std::string_view name, std::string_view value) {
  if (name == ":path") return nghttp2_check_path(asOctets(value.data()), value.size()) != 0;
  return !name.starts_with(':') && name != "host" && name != "content-length" &&
         nghttp2_check_header_value(asOctets(value.data()), value.size()) != 0;
}

uint32_t ownSettingIn(const nghttp2_settings& settings) {
  const std::span entries(settings.iv, settings.niv);
  const auto own = std::ranges::find(entries, kOwnSetting, &nghttp2_settings_entry::settings_id);
  return own != entries.end() ? own->value : 0;
}

std::string describe(const nghttp2_goaway& goaway) {
  if (goaway.opaque_data_len == 0) return nghttp2_http2_strerror(goaway.error_code);
  return printable(asText(goaway.opaque_data, goaway.opaque_data_len));
}

}  // namespace

const nghttp2_session_callbacks* Http2Callbacks::table() {
  static const nghttp2_session_callbacks* const kTable = [] {
    nghttp2_session_callbacks* all = nullptr;
    if (nghttp2_session_callbacks_new(&all) != 0) throw std::bad_alloc();
    nghttp2_session_callbacks_set_on_begin_headers_callback(all, onBeginHeaders);
    nghttp2_session_callbacks_set_on_header_callback(all, onHeader);
    nghttp2_session_callbacks_set_on_invalid_header_callback(all, onInvalidHeader);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(all, onData);
    nghttp2_session_callbacks_set_on_frame_recv_callback(all, onFrameReceived);
    nghttp2_session_callbacks_set_on_frame_send_callback(all, onFrameSent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(all, onFrameNotSent);
    nghttp2_session_callbacks_set_on_stream_close_callback(all, onStreamClosed);
    nghttp2_session_callbacks_set_send_data_callback(all, sendData);
    return all;
  }();
  return kTable;
}

const nghttp2_data_provider* Http2Callbacks::bodyProvider() {
  static constexpr nghttp2_data_provider kProvider{.read_callback = measureData};
  return &kProvider;
}

int Http2Callbacks::onBeginHeaders(nghttp2_session* raw, const nghttp2_frame* frame, void* self) {
  Http2Session& session = sessionOf(self);
  if (frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
  // nghttp2 stops counting a stream once it is reset, though its handler may still be draining.
  if (session.streams_.size() >= size_t{2} * session.limits_.streams) {
    nghttp2_submit_rst_stream(raw, 0, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  }
  session.arriving_.push_back(std::make_unique<Http2Stream>(session, frame->hd.stream_id));
  return 0;
}

int Http2Callbacks::onHeader(nghttp2_session* /*raw*/, const nghttp2_frame* frame,
                             const uint8_t* name, size_t nameSize, const uint8_t* value,
                             size_t valueSize, uint8_t /*flags*/, void* self) {
  Http2Session& session = sessionOf(self);
  Http2Stream* stream = session.find(frame->hd.stream_id);
  if (stream == nullptr || stream->headReceived_) return 0;  // Trailers are dropped.
  Header field{asText(name, nameSize), asText(value, valueSize)};
  if (const std::string* whole = session.longValues_.nextWhole()) {
    if (!whole->starts_with(field.value) || !allowsLongValue(field.name, *whole)) {
      return resetAsMalformed(*stream);
    }
    field.value = *whole;
  }
  if (!session.acceptor_ && !ResponseRules::allowsField(stream->head_, field)) {
    return resetAsMalformed(*stream);
  }
  return takeField(session, *stream, field);
}

int Http2Callbacks::takeField(Http2Session& session, Http2Stream& stream, Header field) {
  const Http2Limits& limits = session.limits_;
  const auto cost = static_cast<uint32_t>(field.name.size() + field.value.size() + kCostPerHeader);
  stream.headSize_ += cost;
  // A server reads on for a while, so that it can answer with the cause.
  if (stream.headSize_ > limits.largestHead * (session.acceptor_ ? 2 : 1)) {
    return resetFor(
        stream, NGHTTP2_ENHANCE_YOUR_CALM,
        {Fault::TooLarge, fmt::format("the head is larger than {} bytes", limits.largestHead)});
  }
  // One byte can stand for a whole header, so what is held needs a limit of its own. Not on a
  // client: it chose its streams, and one caller's large responses must not fail another's.
  const size_t room = limits.largestHead + size_t{limits.averageHead} * limits.streams;
  if (session.acceptor_ && session.headBytes_ + cost > room) stream.refusal_ = 429;
  if (stream.headSize_ > limits.largestHead) stream.refusal_ = 431;
  const bool shapesRefusal = field.name == ":method" && field.value == "HEAD";
  if (stream.refusal_ != 0 && !shapesRefusal) return 0;
  stream.headHeld_ += cost;
  session.headBytes_ += cost;
  stream.head_.add(field.name, field.value);
  return 0;
}

// From 1.67 nghttp2 would drop the field, and the request would then mean something else.
int Http2Callbacks::onInvalidHeader(nghttp2_session* /*raw*/, const nghttp2_frame* /*frame*/,
                                    const uint8_t* /*name*/, size_t /*nameSize*/,
                                    const uint8_t* /*value*/, size_t /*valueSize*/,
                                    uint8_t /*flags*/, void* /*self*/) {
  return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

int Http2Callbacks::resetFor(Http2Stream& stream, uint32_t code, Error why) {
  if (!stream.closed_) nghttp2_submit_rst_stream(stream.session_->session_, 0, stream.id_, code);
  stream.close(std::move(why));
  return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

int Http2Callbacks::resetAsMalformed(Http2Stream& stream) {
  return resetFor(
      stream, NGHTTP2_PROTOCOL_ERROR,
      {Fault::Broken, "the message has a malformed header, or a body of the wrong length"});
}

int Http2Callbacks::onData(nghttp2_session* raw, uint8_t /*flags*/, int32_t id, const uint8_t* data,
                           size_t size, void* self) {
  // The streams' windows bound the memory, so the connection's credit goes back at once.
  nghttp2_session_consume_connection(raw, size);
  Http2Session& session = sessionOf(self);
  Http2Stream* stream = session.find(id);
  session.noteCarried(stream, size);
  if (stream == nullptr || stream->closed_) return 0;
  if (!session.acceptor_ && !stream->rules_.takeData(size)) {
    resetAsMalformed(*stream);
  } else if (!stream->discarding_) {
    stream->received_.append(asText(data, size));
    stream->readable_.notify();
  }
  return 0;
}

int Http2Callbacks::onFrameReceived(nghttp2_session* /*raw*/, const nghttp2_frame* frame,
                                    void* self) {
  Http2Session& session = sessionOf(self);
  if (frame->hd.type == NGHTTP2_GOAWAY) {
    session.noteEnd({Fault::Broken, "the peer hung up: " + describe(frame->goaway)});
  }
  if (frame->hd.type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK) != 0) {
    session.notePong();
  } else if (frame->hd.type == NGHTTP2_PING) {
    session.notePing(asText(frame->ping.opaque_data, sizeof frame->ping.opaque_data));
  }
  if (frame->hd.type == NGHTTP2_SETTINGS) session.noteSettings(ownSettingIn(frame->settings));
  Http2Stream* stream = session.find(frame->hd.stream_id);
  // What came after a reset has been dropped, so its end is no clean one.
  if (stream == nullptr || stream->closed_) return 0;
  const bool endsHead = frame->hd.type == NGHTTP2_HEADERS && !stream->headReceived_;
  if (!session.acceptor_ && ((endsHead && !stream->rules_.takeHead(stream->head_)) ||
                             (endsStream(frame) && !stream->rules_.allowsEnd()))) {
    resetAsMalformed(*stream);
    return 0;
  }
  if (endsHead) {
    const bool interim = stream->head_.get(":status").starts_with('1');
    if (interim) stream->head_ = {};
    stream->headReceived_ = !interim;
    stream->readable_.notify();
  }
  if (endsStream(frame)) {
    stream->endReceived_ = true;
    stream->readable_.notify();
  }
  return 0;
}

int Http2Callbacks::onFrameSent(nghttp2_session* raw, const nghttp2_frame* frame, void* self) {
  Http2Session& session = sessionOf(self);
  if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR) {
    // gRPC's Go client says goodbye with a stream id of its own, which nghttp2 refuses.
    const std::string why = describe(frame->goaway);
    session.noteEnd({Fault::Broken, why.starts_with("GOAWAY:")
                                        ? "connection closed by peer"
                                        : "the peer broke HTTP/2's rules: " + why});
  }
  // Its answer will show that the client has seen the notice. Sent sooner, it would overtake it.
  if (frame->hd.type == NGHTTP2_GOAWAY &&
      session.retirement_ == Http2Session::Retirement::Announced) {
    nghttp2_submit_ping(raw, 0, nullptr);
  }
  if (Http2Stream* stream = endsStream(frame) ? session.find(frame->hd.stream_id) : nullptr) {
    stream->endSent_ = true;
    stream->sent_.notify();
  }
  return 0;
}

int Http2Callbacks::onFrameNotSent(nghttp2_session* raw, const nghttp2_frame* frame, int code,
                                   void* self) {
  Http2Session& session = sessionOf(self);
  Http2Stream* stream = session.find(frame->hd.stream_id);
  if (stream == nullptr || frame->hd.type != NGHTTP2_HEADERS) return 0;
  const Error why{Fault::Broken, fmt::format("cannot send the head: {}", nghttp2_strerror(code))};
  const bool isTooLate = code == NGHTTP2_ERR_START_STREAM_NOT_ALLOWED;
  stream->close(isTooLate ? why.as(Fault::Busy).with(Retry::Safe) : why);
  if (session.acceptor_) {
    nghttp2_submit_rst_stream(raw, 0, frame->hd.stream_id, NGHTTP2_INTERNAL_ERROR);
  }
  return 0;
}

int Http2Callbacks::onStreamClosed(nghttp2_session* /*raw*/, int32_t id, uint32_t code,
                                   void* self) {
  Http2Session& session = sessionOf(self);
  Http2Stream* stream = session.find(id);
  if (stream == nullptr) return 0;
  if (code == NGHTTP2_REFUSED_STREAM) {
    // A server has then not acted on the request. From a client, it promises nothing.
    const Error why = session.ending_.value_or(Error{.message = "stream refused"});
    stream->close(why.as(Fault::Busy).with(session.acceptor_ ? Retry::Unsafe : Retry::Safe));
  } else if (stream->endSent_ && stream->endReceived_) {
    stream->close({Fault::Broken, "stream ended"});
  } else {
    stream->close({Fault::Broken, fmt::format("stream reset ({})", nghttp2_http2_strerror(code))});
  }
  return 0;
}

ssize_t Http2Callbacks::measureData(nghttp2_session* /*raw*/, int32_t id, uint8_t* /*buffer*/,
                                    size_t room, uint32_t* flags, nghttp2_data_source* /*source*/,
                                    void* self) {
  const Http2Stream* stream = sessionOf(self).find(id);
  if (stream == nullptr) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  if (stream->unsent_.empty() && !stream->endWanted_) return NGHTTP2_ERR_DEFERRED;
  const size_t roomInBatch = kLargestBatch - kFrameHeaderSize - sessionOf(self).batch_.size();
  const size_t size = std::min({room, roomInBatch, stream->unsent_.size()});
  *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
  const bool last = stream->endWanted_ && size == stream->unsent_.size();
  if (last) *flags |= NGHTTP2_DATA_FLAG_EOF;
  if (last && stream->trailers_) {
    *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    sessionOf(self).sendTrailers(*stream);
  }
  return static_cast<ssize_t>(size);
}

int Http2Callbacks::sendData(nghttp2_session* /*raw*/, nghttp2_frame* frame, const uint8_t* header,
                             size_t size, nghttp2_data_source* /*source*/, void* self) {
  Http2Session& session = sessionOf(self);
  Http2Stream& stream = *session.find(frame->hd.stream_id);
  session.batch_.append(asText(header, kFrameHeaderSize));
  session.batch_.append(stream.unsent_.view().substr(0, size));
  stream.unsent_.consume(size);
  session.noteCarried(&stream, size);
  if (stream.unsent_.empty()) {
    stream.unsent_ = {};
    stream.sent_.notify();
  }
  const bool hasShortTail = !stream.unsent_.empty() && stream.unsent_.size() <= kShortTail;
  const size_t limit = session.batchLimit_ + (hasShortTail ? kShortTail : 0);
  return session.batch_.size() < limit ? 0 : NGHTTP2_ERR_PAUSE;
}

}  // namespace postern::http
