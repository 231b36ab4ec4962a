#!/bin/bash
# The init process of a lab machine: boot-machine.sh HOSTNAME. machine.py starts it in new
# namespaces, so that everything it mounts is the machine's own.
set -euo pipefail

if [[ $$ != 1 ]]; then
  echo "$0 must be the first process of a new namespace" >&2
  exit 2
fi

# shellcheck source=tests/lab/cover.sh
source "$(dirname "$0")/cover.sh"

echo "$1" >/proc/sys/kernel/hostname
mount --make-rshared /
for path in /run /var/lib /var/log; do
  mount -t tmpfs tmpfs "$path"
done

# What is written to /etc stays here, and no real cluster's files show through.
mkdir -p /run/etc/{changes,work}
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc/changes,workdir=/run/etc/work overlay /etc
for path in /etc/kubernetes /etc/postern /etc/rancher; do
  mount --mkdir -t tmpfs tmpfs "$path"
done

[[ -e /etc/machine-id ]] || touch /etc/machine-id
cover /etc/machine-id "$(tr -d - </proc/sys/kernel/random/uuid)"
cover /proc/sys/kernel/random/boot_id "$(</proc/sys/kernel/random/uuid)"

# No other machine's name resolves, and a look-up fails at once. Where resolv.conf was a link
# into /run it is gone by now, which means the same.
cover /etc/hosts "127.0.0.1 localhost"
if [[ -e /etc/resolv.conf ]]; then
  cover /etc/resolv.conf "nameserver 127.0.0.1"
fi

cover_kubelets_settings

# /sys shows the network and the cgroups of whoever mounted it. The old one must go, not
# just be covered: runc believes every cgroup mount that it finds listed.
umount --lazy /sys
mount -t sysfs sysfs /sys
if grep -q :memory: /proc/self/cgroup; then
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    if [[ -n $controllers && $controllers != name=* ]]; then
      mkdir "/sys/fs/cgroup/$controllers"
      mount -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/$controllers"
    fi
  done </proc/self/cgroup
else
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
fi

echo booted
# Ignoring SIGCHLD has the kernel reap the orphans that an init inherits.
exec env --ignore-signal=CHLD sleep infinity
