# shellcheck shell=bash
# A throw-away Debian container with systemd as its PID 1. It needs root, and leaves the image as it was.

# start_container IMAGE SHARED_FOLDER: the folder appears, read-only, as /mnt. The container has no network.
start_container() {
  container_folder=$(mktemp -d)
  container_cgroup=$(findmnt -n -t cgroup2 -o TARGET | head -n 1)/framering-test.$$
  mkdir "$container_cgroup" "$container_folder"/{root,changes}
  # A private view of the mounts, so that the host need not run systemd itself.
  # shellcheck disable=SC2016
  (echo "$BASHPID" >"$container_cgroup/cgroup.procs" && exec unshare --mount bash -ec '
    umount -R -l /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && mount -t tmpfs none /run
    mount -t tmpfs none "$3/changes" && mkdir "$3"/changes/{upper,work}
    mount -t overlay none -o "lowerdir=$1,upperdir=$3/changes/upper,workdir=$3/changes/work" "$3/root"
    exec systemd-nspawn --quiet --boot --register=no --keep-unit --private-network --link-journal=no \
      --console=passive --directory "$3/root" --bind-ro "$2:/mnt"' - "$1" "$2" "$container_folder") \
    >/dev/null &
  container_nspawn=$!
  eventually find_container_init
  eventually inside systemctl is-active --quiet multi-user.target 2>/dev/null
}

find_container_init() {
  container_init=$(pgrep --parent "$container_nspawn" --exact systemd)
}

stop_container() {
  if [[ -n ${container_nspawn:-} ]]; then
    if find_container_init; then kill -KILL "$container_init"; fi
    wait "$container_nspawn" || true
    eventually find "$container_cgroup" -depth -type d -delete 2>/dev/null
    rmdir "$container_folder"/{root,changes} "$container_folder"
  fi
}

inside() {
  nsenter --target "$container_init" --all env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root \
    DEBIAN_FRONTEND=noninteractive "$@"
}

# Repeats the command until it succeeds, for a minute at most.
eventually() {
  local end=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < end)) || { echo "gave up waiting for: $*" >&2 && return 1; }
    sleep 0.2
  done
}
