#!/usr/bin/env bash
# snapshot.sh FOLDER: makes a git repository of the source tree as it is now, to be fetched by URL.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
git init --quiet --initial-branch=main "$1"
git --git-dir="$(realpath "$1")/.git" --work-tree="$root" -C "$root" add --all
git -C "$1" -c user.name=test -c user.email=test@example.org -c commit.gpgsign=false commit --quiet --message=Snapshot
