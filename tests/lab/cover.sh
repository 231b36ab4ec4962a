# shellcheck shell=bash
# For a lab machine's own mount namespace to source.

# cover PATH TEXT: from now on, PATH reads as TEXT.
cover() {
  local file
  file=$(mktemp -p /run)
  echo "$2" >"$file"
  chmod a+r "$file"
  mount --bind "$file" "$1"
}

# The kubelet insists on these, and would otherwise change them for the real machine.
cover_kubelets_settings() {
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    cover "/proc/sys/${setting%=*}" "${setting#*=}"
  done
}
