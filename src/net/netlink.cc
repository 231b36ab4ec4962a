#include "net/netlink.h"

#include <libmnl/libmnl.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include <cerrno>
#include <vector>

namespace postern::netlink {
namespace {

// Room for the longest description of a link. A dump comes in batches of half this.
constexpr size_t kLargestBatch = size_t{64} * 1024;

std::unexpected<Error> kernelError() {
  return fail(errno == EEXIST ? Fault::Conflict : Fault::Internal, "{}", describeErrno(errno));
}

}  // namespace

Answer::Answer(mnl_socket* socket) : socket_(socket, mnl_socket_close) {}

Result<Answer> Answer::to(int bus, uint16_t type, uint16_t flags, std::string_view body,
                          std::initializer_list<Attribute> attributes) {
  Answer answer(mnl_socket_open2(bus, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!answer.socket_) return kernelError();
  size_t size = mnl_nlmsg_size(MNL_ALIGN(body.size()));
  for (const Attribute& one : attributes) size += MNL_ATTR_HDRLEN + MNL_ALIGN(one.payload.size());
  std::vector<char> request(size);
  nlmsghdr* head = mnl_nlmsg_put_header(request.data());
  head->nlmsg_type = type;
  head->nlmsg_flags = flags | NLM_F_REQUEST;
  body.copy(static_cast<char*>(mnl_nlmsg_put_extra_header(head, body.size())), body.size());
  for (const Attribute& one : attributes)
    mnl_attr_put(head, one.type, one.payload.size(), one.payload.data());
  if (mnl_socket_sendto(answer.socket_.get(), head, head->nlmsg_len) < 0) return kernelError();
  return answer;
}

Result<bool> Answer::readBatch(std::function<void(std::string_view)> reader) {
  std::vector<char> batch(kLargestBatch);
  const ssize_t size = mnl_socket_recvfrom(socket_.get(), batch.data(), batch.size());
  if (size < 0) return kernelError();
  const mnl_cb_t pass = [](const nlmsghdr* message, void* to) {
    (*static_cast<decltype(reader)*>(to))({static_cast<const char*>(mnl_nlmsg_get_payload(message)),
                                           mnl_nlmsg_get_payload_len(message)});
    return MNL_CB_OK;
  };
  const int state = mnl_cb_run(batch.data(), static_cast<size_t>(size), 0, 0, pass, &reader);
  if (state == MNL_CB_ERROR) return kernelError();
  return state == MNL_CB_STOP;
}

Result<Descriptor> subscribe(uint32_t groups) {
  Descriptor events(::socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
  const sockaddr_nl address{.nl_family = AF_NETLINK, .nl_groups = groups};
  // One waiting event says as much as a thousand, so the rest may be dropped.
  const int on = 1;
  const int room = 8 * 1024;
  if (!events || ::setsockopt(events.get(), SOL_NETLINK, NETLINK_NO_ENOBUFS, &on, sizeof on) != 0 ||
      ::setsockopt(events.get(), SOL_SOCKET, SO_RCVBUF, &room, sizeof room) != 0 ||
      ::bind(events.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return kernelError();
  }
  return events;
}

std::string_view attributeIn(std::string_view body, uint16_t type, size_t headerSize) {
  struct Search {
    uint16_t type;
    std::string_view found;
  } search{type};
  const mnl_attr_cb_t look = [](const nlattr* attribute, void* state) {
    auto& [wanted, found] = *static_cast<Search*>(state);
    if (mnl_attr_get_type(attribute) != wanted) return MNL_CB_OK;
    found = {static_cast<const char*>(mnl_attr_get_payload(attribute)),
             mnl_attr_get_payload_len(attribute)};
    return MNL_CB_STOP;
  };
  body.remove_prefix(std::min<size_t>(MNL_ALIGN(headerSize), body.size()));
  mnl_attr_parse_payload(body.data(), body.size(), look, &search);
  return search.found;
}

}  // namespace postern::netlink
