# shellcheck shell=bash
# What every script here needs: messages, waiting, and building with Cargo.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
SCRIPTS=$ROOT/scripts

say() { printf '%s\n' "$*" >&2; }

fail() {
  say "error: $*"
  exit 1
}

# Prints the comment that opens the script, and exits with the given status.
usage() {
  sed -n '2,/^$/s/^# \{0,1\}//p' "$0" >&$(($1 ? 2 : 1))
  exit "$1"
}

has() { command -v "$1" >/dev/null; }

# await SECONDS COMMAND...: repeats the command until it succeeds.
await() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "timed out waiting for: $*"
    sleep 0.2
  done
}

absolute() {
  case $1 in
    /*) echo "${1%/}" ;;
    *) echo "$PWD/${1%/}" ;;
  esac
}

# A port below the ephemeral range that no socket uses now. Its server needs time to start, so no
# other call gets the same one for ten minutes.
free_port() {
  local used port claims=${TMPDIR:-/tmp}/keelson-ports-$UID
  mkdir -p "$claims"
  find "$claims" -mindepth 1 -mmin +10 -delete 2>/dev/null || true
  used=$(ss -Htan 2>/dev/null || netstat -an 2>/dev/null || true)
  while :; do
    port=$((20000 + $(od -An -N2 -tu2 /dev/urandom) % 12000))
    [[ $used == *[:.]"$port "* ]] && continue
    mkdir "$claims/$port" 2>/dev/null && break
    [[ -w $claims ]] || fail "cannot write to $claims"
  done
  echo "$port"
}

# running DIR NAME: whether the process in DIR/NAME.pid lives. Process ids are reused, so its
# command line must also name DIR.
running() {
  local pid
  pid=$(cat "$1/$2.pid" 2>/dev/null) || return 1
  if [[ -d /proc/self ]]; then
    grep -qaF -- "$1" "/proc/$pid/cmdline" 2>/dev/null
  else
    [[ $(ps -ww -o args= -p "$pid") == *"$1"* ]]
  fi
}

stopped() { ! running "$@"; }

run_cargo() {
  has "${CARGO:-cargo}" || fail "cargo is missing: install Rust from https://rustup.rs"
  (cd "$ROOT" && "${CARGO:-cargo}" "$@")
}

# executable NAME VERB ARGUMENT...: builds with Cargo and prints the path of the program NAME.
executable() {
  local name=$1 verb=$2 messages
  shift 2
  messages=$(run_cargo "$verb" --locked --message-format json-render-diagnostics "$@") || exit
  sed -n "/\"name\":\"$name\"/s/.*\"executable\":\"\([^\"]*\)\".*/\1/p" <<<"$messages" | tail -n 1
}

# static_executable PROFILE --bin|--example NAME. Only the last step gets these flags, so the
# dependencies are shared with ordinary builds.
static_executable() {
  executable "$3" rustc --profile "$1" "$2" "$3" -- -C target-feature=+crt-static -C strip=symbols
}

architecture() { uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/'; }

# use_build FOLDER: the binary and the stand-in kubelet come from this folder of Cargo's.
use_build() { export KEELSON=$1/keelson KEELSON_STAND_IN_KUBELET=$1/examples/stand-in-kubelet; }

# Makes a debug build, unless the caller has chosen both programs. They are built together, since
# Cargo would otherwise compile the library once for each.
need_build() {
  [[ -z ${KEELSON:-} || -z ${KEELSON_STAND_IN_KUBELET:-} ]] || return 0
  local chosen=${KEELSON:-} program
  program=$(executable keelson build --bin keelson --example stand-in-kubelet)
  use_build "${program%/*}"
  KEELSON=${chosen:-$KEELSON}
}

# in_cluster DIR COMMAND...
in_cluster() { "$SCRIPTS/cluster" exec "$@"; }

# push_image REF FOLDER ENTRYPOINT [CRANE_FLAG...]: pushes FOLDER as a one-layer image that runs
# as a user other than root. ENTRYPOINT is a comma list.
push_image() {
  local ref=$1 folder=$2 entrypoint=$3
  shift 3
  chmod -R a+rX "$folder"
  tar -C "$folder" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner -cf "$folder.tar" .
  # The layer goes up under a tag of its own, so that REF never names an image that cannot run.
  local base=$ref
  [[ ${ref##*/} != *:* ]] || base=${ref%:*}
  base=$(crane append "$@" --oci-empty-base --new_layer "$folder.tar" --new_tag "$base:layer")
  crane mutate "$@" "$base" --tag "$ref" --set-platform "linux/$(architecture)" \
    --env PATH=/usr/local/bin:/bin --entrypoint "$entrypoint" --user 65532:65532
}

# push_sample_operator DIR: into the registry of that cluster. Prints the reference by digest.
push_sample_operator() {
  in_cluster "$1" "$SCRIPTS/image" --debug --plain-http --sample-operator "$(<"$1/registry")/samples/operator:latest"
}

# Sets WORK to a new folder. When the script ends, also by Ctrl-C, that goes, and so does any
# cluster directly in it.
make_work_folder() {
  WORK=$(mktemp -d "${TMPDIR:-/tmp}/keelson.XXXXXX")
  on_exit remove_work_folder
}

remove_work_folder() {
  local mode
  for mode in "$WORK"/*/mode; do
    [[ ! -f $mode ]] || "$SCRIPTS/cluster" down "${mode%/mode}"
  done
  rm -rf "$WORK"
}

# on_exit FUNCTION: it runs however the script ends, and a second Ctrl-C does not cut it short.
on_exit() {
  # shellcheck disable=SC2064
  trap "trap '' INT TERM HUP PIPE; $1" EXIT
  trap 'exit 130' INT TERM HUP PIPE
}
