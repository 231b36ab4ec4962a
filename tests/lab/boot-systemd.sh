#!/bin/bash
# The init process of a host with the real systemd: boot-systemd.sh IMAGE CGROUP [HIERARCHY...].
# systemd_host.py starts it in new namespaces. IMAGE's etc/ is copied over the host's, and has all
# of its units. The host gets a CGROUP of its own in version 2, and in each HIERARCHY of version 1.
set -euo pipefail

if [[ $$ != 1 ]]; then
  echo "$0 must be the first process of a new namespace" >&2
  exit 2
fi

for path in /run /var/lib /var/log; do
  mount -t tmpfs tmpfs "$path"
done
mkdir -p /run/{etc/changes,etc/work,dev,cgroup}
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc/changes,workdir=/run/etc/work overlay /etc
rm -rf /etc/postern /etc/systemd/system /etc/machine-id
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
cp -a "$1/etc/." /etc

# systemd must not reach the real machine's console, kernel settings or cgroups.
mount -t tmpfs tmpfs /run/dev
cp -a /dev/{null,zero,random,urandom,fd,stdin,stdout,stderr} /run/dev
mount --move /run/dev /dev
mount --bind -o ro /proc/sys /proc/sys
own=/run/cgroup/$2
enter_own_cgroup() {
  mount "$@" /run/cgroup
  mkdir "$own"
  for setting in cpuset.cpus cpuset.mems; do
    [[ $2 == cgroup2 || ! -e $own/$setting ]] || cp "/run/cgroup/$setting" "$own"
  done
  echo $$ >"$own/cgroup.procs"
  umount /run/cgroup
}
enter_own_cgroup -t cgroup2 cgroup2
for hierarchy in "${@:3}"; do
  enter_own_cgroup -t cgroup -o "$hierarchy" cgroup
done
umount --lazy /sys
mount -t sysfs -o ro sysfs /sys

boot() {
  if (($# == 0)); then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
  else
    mount -t tmpfs tmpfs /sys/fs/cgroup
    mount --mkdir -t cgroup2 cgroup2 /sys/fs/cgroup/unified
    for hierarchy; do
      mount --mkdir -t cgroup -o "$hierarchy" cgroup "/sys/fs/cgroup/${hierarchy#name=}"
    done
    # Or systemd would make hierarchies for the other controllers, and those are the kernel's.
    mount -o remount,ro /sys/fs/cgroup
  fi
  exec /lib/systemd/systemd --unit=multi-user.target --log-target=null
}
export container=lab SYSTEMD_UNIT_PATH=/etc/systemd/system SYSTEMD_GENERATOR_PATH=/run/none
exec unshare --cgroup bash -ec "$(declare -f boot); boot \"\$@\"" bash "${@:3}"
