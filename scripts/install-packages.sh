#!/bin/bash
# Installs whichever Debian 12 packages the groups named as arguments lack.
set -euo pipefail

declare -A groups=(
  [build]="clang-19 lld-19 libclang-rt-19-dev llvm-19 libstdc++-12-dev cmake ninja-build ccache
           pkg-config libboost1.81-dev libboost-json1.81-dev libcli11-dev libevent-dev libfmt-dev
           libnghttp2-dev libspdlog-dev libsqlite3-dev libssl-dev libyaml-dev libgtest-dev
           libgmock-dev librapidcheck-dev libprotozero-dev libssh-dev libboost-url1.81-dev
           libmnl-dev libzstd-dev zlib1g-dev"
  [demo]="python3 curl openssl util-linux"
  [test]="openssh-server openssh-client chromium chromium-driver firefox-esr groff-base zsh fish"
  [cluster]="etcd-server containerd runc containernetworking-plugins busybox-static iproute2
             nftables conntrack ca-certificates prometheus haproxy docker-registry systemd dpkg-dev
             libfaketime"
  [package]="dpkg-dev binutils"
  [test-package]="debootstrap git iproute2"
  [bench]="openssh-server openssh-client haproxy iproute2 nftables conntrack etcd-server
           busybox-static iputils-ping wireguard-tools"
  [lint]="clang-format-19 clang-tidy-19 flake8 mypy shellcheck git"
)

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian: install what $0 lists for \"$*\" yourself." >&2
  exit 0
fi

find_missing() {
  missing=()
  for group in "$@"; do
    # The lab needs root, and its tests are skipped without it.
    [[ $group == cluster && $EUID != 0 ]] && continue
    for package in ${groups[$group]}; do
      # Docker's package stands in for both, and installing Debian's would remove it.
      [[ $package =~ ^(containerd|runc)$ ]] && command -v "$package" >/dev/null && continue
      status=$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null || true)
      [[ $status == installed ]] || missing+=("$package")
    done
  done
  ((${#missing[@]}))
}

find_missing "$@" || exit 0
# One install at a time. The one that we wait for may bring what we lack.
exec 9<"$0"
flock 9
find_missing "$@" || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing ${missing[*]}"

# The tests run these daemons themselves: none may start now, or at the next boot.
policy=/usr/sbin/policy-rc.d
if [[ ! -e $policy ]]; then
  trap '"${as_root[@]}" rm -f $policy' EXIT
  printf '#!/bin/sh\nexit 101\n' | "${as_root[@]}" install -m 755 /dev/stdin $policy
fi
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null 9<&-

declare -A units=([etcd-server]=etcd [containerd]=containerd [prometheus]=prometheus
                  [openssh-server]=ssh [haproxy]=haproxy [docker-registry]=docker-registry)
for package in "${missing[@]}"; do
  if [[ -v units[$package] ]] && command -v systemctl >/dev/null; then
    "${as_root[@]}" systemctl disable --quiet "${units[$package]}"
  fi
done
