#include "tunnel/ssh/connection.h"

#include <event2/event.h>
#include <fcntl.h>
#include <libssh/server.h>
#include <unistd.h>

#include "base/scope_exit.h"
#include "base/text.h"
#include "tunnel/ssh/channel.h"
#include "tunnel/ssh/public_key.h"

namespace postern::tunnel::ssh {
namespace {

// Fastest first.
constexpr const char* kCiphers =
    "aes128-gcm@openssh.com,aes256-gcm@openssh.com,chacha20-poly1305@openssh.com,aes128-ctr,"
    "aes256-ctr";

// Each takes a few KiB.
constexpr int kMostReadsInTurn = 32;
// libssh answers a peer's requests whether or not the peer reads, and does not say what it holds.
constexpr uint64_t kMostQueuedSinceIdle = uint64_t{32} << 20;
constexpr uint64_t kPacketOverhead = 64;
// libssh keeps only the low 16 bits of a descriptor, and would then use another connection's.
constexpr int kHighestDescriptor = 0xffff;

}  // namespace

struct Connection::State {
  ssh_counter_struct packets{};
  ssh_event poller = nullptr;
};

Connection::Connection(Descriptor socket, const std::string& user,
                       const std::string& hostKeyAlgorithms)
    : socket_(std::move(socket)), state_(std::make_unique<State>()), session_(ssh_new()) {
  if (session_ == nullptr) throw std::bad_alloc();
  const auto set = [this](ssh_options_e option, const void* value) {
    ssh_options_set(session_, option, value);
  };
  // It must read no file, and run no ProxyCommand that one names.
  const bool no = false;
  set(SSH_OPTIONS_PROCESS_CONFIG, &no);
  for (const auto option :
       {SSH_OPTIONS_SSH_DIR, SSH_OPTIONS_KNOWNHOSTS, SSH_OPTIONS_GLOBAL_KNOWNHOSTS}) {
    set(option, "/dev/null");
  }
  set(SSH_OPTIONS_HOST, "node");
  set(SSH_OPTIONS_USER, user.c_str());
  set(SSH_OPTIONS_HOSTKEYS, hostKeyAlgorithms.c_str());
  set(SSH_OPTIONS_CIPHERS_C_S, kCiphers);
  set(SSH_OPTIONS_CIPHERS_S_C, kCiphers);
  ssh_set_blocking(session_, 0);
  ssh_set_counters(session_, nullptr, &state_->packets);
  // Otherwise libssh would keep each for ever.
  const auto refuseRequest = [](ssh_session, ssh_message, void* self) {
    static_cast<Connection*>(self)->hangUp("the node asked for a channel or a service");
    return 1;
  };
  ssh_set_message_callback(session_, refuseRequest, this);

  // Not edge-triggered, since libssh does not read until the socket is empty.
  const auto wake = [](int, short, void* signal) { static_cast<Signal*>(signal)->notify(); };
  readEvent_.reset(event_new(Loop::current().base(), socket_.get(), EV_READ, wake, &io_));
  writeEvent_.reset(event_new(Loop::current().base(), socket_.get(), EV_WRITE, wake, &io_));
}

Connection::~Connection() {
  hangUp("the SSH connection was closed");
  abandoned_.cancelAll();
  for (Channel* channel : channels_) channel->detach();
  if (state_->poller != nullptr) {
    ssh_event_remove_session(state_->poller, session_);
    ssh_event_free(state_->poller);
  }
  ssh_free(session_);
}

Task<Result<std::string>> Connection::shakeHands() {
  // A copy, which libssh closes when it likes, while the loop watches ours.
  const socket_t copy = ::fcntl(socket_.get(), F_DUPFD_CLOEXEC, 0);
  if (copy < 0) co_return fail(Fault::Unreachable, "{}", describeErrno(errno));
  if (copy > kHighestDescriptor) {
    ::close(copy);
    co_return fail(Fault::Unreachable,
                   "libssh needs a file descriptor of at most {}, and all of those are in use",
                   kHighestDescriptor);
  }
  ssh_options_set(session_, SSH_OPTIONS_FD, &copy);
  for (;; co_await untilIo()) {
    const int outcome = ssh_connect(session_);
    ::fcntl(socket_.get(), F_SETFL, O_NONBLOCK);  // libssh makes it blocking.
    if (outcome == SSH_OK) break;
    if (outcome != SSH_AGAIN) co_return fail(lastError());
  }
  ssh_key key = nullptr;
  if (ssh_get_server_publickey(session_, &key) != SSH_OK) co_return fail(lastError());
  const std::unique_ptr<ssh_key_struct, void (*)(ssh_key)> owned(key, ssh_key_free);
  co_return publicText(key);
}

Task<Result<>> Connection::logIn(const ClientKey& key) {
  for (;; co_await untilIo()) {
    const int outcome = ssh_userauth_publickey(session_, nullptr, key.key.get());
    if (outcome == SSH_AUTH_SUCCESS) break;
    if (outcome == SSH_AUTH_ERROR) co_return fail(lastError());
    if (outcome != SSH_AUTH_AGAIN) {
      co_return fail(Fault::Unreachable, "the node does not accept the key for this user");
    }
  }
  state_->poller = ssh_event_new();
  if (ssh_event_add_session(state_->poller, session_) != SSH_OK) throw std::bad_alloc();
  co_return {};
}

Task<Error> Connection::run(Duration keepalive) {
  hangUp((co_await race(movePackets(), watchPeer(keepalive))).message);
  co_return *ending_;
}

Task<Error> Connection::movePackets() {
  while (!ending_) {
    int outcome = SSH_OK;
    for (int reads = 0; outcome == SSH_OK && reads < kMostReadsInTurn; ++reads) {
      outcome = ssh_event_dopoll(state_->poller, 0);
    }
    if ((ssh_get_status(session_) & (SSH_CLOSED | SSH_CLOSED_ERROR)) != 0) {
      co_return lastError();
    }
    noteActivity();
    if (!ending_) co_await untilIo();
  }
  co_return *ending_;
}

Task<Error> Connection::watchPeer(Duration keepalive) {
  const Duration patience = keepalive * 5 / 2;
  for (lastHeard_ = Clock::now(); Clock::now() - lastHeard_ < patience;) {
    // While a request is outstanding, a call only collects its answer.
    ssh_send_keepalive(session_);
    ssh_send_keepalive(session_);
    noteActivity();
    co_await sleepFor(std::min(keepalive, lastHeard_ + patience - Clock::now() + 10ms));
  }
  co_return Error{Fault::Timeout, "the node was silent for " + formatDuration(patience)};
}

Waiter Connection::untilIo() {
  event_add(readEvent_.get(), nullptr);
  if ((ssh_get_poll_flags(session_) & SSH_WRITE_PENDING) != 0) {
    event_add(writeEvent_.get(), nullptr);
  }
  return io_.wait();
}

void Connection::noteActivity() {
  const bool heard = std::exchange(packetsSeen_, state_->packets.in_packets) != packetsSeen_;
  const bool unsent = hasUnsent();
  if (heard) lastHeard_ = Clock::now();
  if (heard || (hadUnsent_ && !unsent)) progress_.notify();
  hadUnsent_ = unsent;
  const uint64_t queued = state_->packets.out_bytes + state_->packets.out_packets * kPacketOverhead;
  if (!unsent) queuedWhenIdle_ = queued;
  if (queued - queuedWhenIdle_ > kMostQueuedSinceIdle)
    hangUp("the node does not read what it is sent");
  if (unsent) event_add(writeEvent_.get(), nullptr);
  if ((ssh_get_status(session_) & (SSH_CLOSED | SSH_CLOSED_ERROR)) != 0) io_.notify();
}

bool Connection::hasUnsent() const { return (ssh_get_status(session_) & SSH_WRITE_PENDING) != 0; }

Error Connection::lastError() const {
  return {Fault::Unreachable, printable(trim(ssh_get_error(session_)), 300)};
}

Task<DialResult> Connection::dial(HostPort target) {
  if (ending_) co_return fail(ending_->as(Fault::Unreachable));
  CO_TRY(checkStreamLimit(channels_.size() + abandoned_.size()));
  auto channel = std::make_unique<Channel>(*this);
  CO_TRY(co_await channel->open(std::move(target)));
  co_return channel;
}

Task<> Connection::close(ssh_channel channel, bool opening) {
  Latch closed;
  ssh_channel_callbacks_struct discarding{.size = sizeof(discarding), .userdata = &closed};
  discarding.channel_data_function = [](ssh_session, ssh_channel, void*, uint32_t size, int,
                                        void*) { return static_cast<int>(size); };
  discarding.channel_close_function = [](ssh_session, ssh_channel, void* latch) {
    static_cast<Latch*>(latch)->open();
  };
  {
    ssh_set_channel_callbacks(channel, &discarding);
    const ScopeExit forget([&] { ssh_remove_channel_callbacks(channel, &discarding); });
    int outcome = SSH_OK;
    // The request has been sent, so these arguments are not used.
    while (opening && (outcome = ssh_channel_open_forward(channel, "", 0, "", 0)) == SSH_AGAIN) {
      noteActivity();
      co_await progress_.wait();
    }
    if (outcome == SSH_OK && !ending_) {
      ssh_channel_close(channel);
      noteActivity();
      co_await closed.wait();
    }
  }
  if (ending_) co_return;
  ssh_channel_free(channel);
  noteActivity();
}

void Connection::hangUp(std::string reason) {
  if (ending_) return;
  ending_ = {Fault::Broken, std::move(reason)};
  for (Channel* channel : channels_) channel->cut(*ending_);
  io_.notify();
  progress_.notify();
}

}  // namespace postern::tunnel::ssh
