#include "podnet/node/tun_device.h"

#include <event2/event.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <tuple>

namespace postern::podnet {

Result<Descriptor> TunDevice::open() {
  Descriptor device(::open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!device) return fail(Fault::Unavailable, "opening /dev/net/tun: {}", describeErrno(errno));
  ifreq request{};
  kName.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR | IFF_MULTI_QUEUE;
  const int isLittleEndian = 1;
  if (::ioctl(device.get(), TUNSETIFF, &request) == 0 &&
      ::ioctl(device.get(), TUNSETVNETLE, &isLittleEndian) == 0 &&
      ::ioctl(device.get(), TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6) == 0 &&
      ::ioctl(device.get(), TUNSETPERSIST, 1) == 0) {
    return device;
  }
  if (errno == EPERM) return fail(Fault::Forbidden, "the agent lacks CAP_NET_ADMIN");
  if (errno == EINVAL) return fail(Fault::Conflict, "another program has made a device {}", kName);
  return fail(Fault::Unavailable, "making the device {}: {}", kName, describeErrno(errno));
}

TunDevice::TunDevice(Descriptor descriptor) : descriptor_(std::move(descriptor)) {
  const auto notify = [](int, short, void* signal) { static_cast<Signal*>(signal)->notify(); };
  event_.reset(event_new(Loop::current().base(), descriptor_.get(), EV_READ | EV_ET | EV_PERSIST,
                         notify, &readable_));
  if (!event_ || event_add(event_.get(), nullptr) != 0) throw std::bad_alloc();
}

Result<size_t> TunDevice::read(std::span<char> room) {
  const ssize_t size = ::read(descriptor_.get(), room.data(), room.size());
  if (size >= 0) return static_cast<size_t>(size);
  // The kernel drops a packet that it cannot describe, and the next may be waiting.
  if (errno == EINVAL) return read(room);
  if (errno == EAGAIN) return 0;
  return fail(Fault::Broken, "reading the device {}: {}", kName, describeErrno(errno));
}

void TunDevice::write(std::string_view packet) const {
  std::ignore = ::write(descriptor_.get(), packet.data(), packet.size());
}

}  // namespace postern::podnet
