# shellcheck shell=bash
# Finds the programs that clusters and tests are made from, and fetches the missing ones into the
# user's cache. What is on PATH or in KUBEBUILDER_ASSETS comes first.

TOOLS=${KEELSON_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/keelson/tools}
KUBERNETES_VERSION=1.34.3
if [[ -n ${KEELSON_KUBERNETES:-} ]]; then
  KUBERNETES_VERSION=$KEELSON_KUBERNETES TOOLS=$TOOLS/kubernetes-$KEELSON_KUBERNETES
fi

[[ :$PATH: == *":$TOOLS/conda/bin:"* ]] ||
  export PATH=$PATH${KUBEBUILDER_ASSETS:+:$KUBEBUILDER_ASSETS}:$TOOLS/conda/bin:$TOOLS/debian/usr/bin:$TOOLS/debian/usr/sbin:$TOOLS/ansible/bin:$TOOLS/cargo/bin:/usr/sbin:/sbin

conda_package() {
  case $1 in
    kubectl) echo "kubernetes-client=$KUBERNETES_VERSION" ;;
    kubelet | kube-proxy) echo "kubernetes-node=$KUBERNETES_VERSION" ;;
    kube-*) echo "kubernetes-server=$KUBERNETES_VERSION" ;;
    helm) echo kubernetes-helm=4 ;;
    lua) echo lua=5.4 ;;
    *) echo "$1" ;;
  esac
}

# need PROGRAM...: each is on PATH afterwards, or the script has ended with one message.
need() {
  local program conda verb=create missing=() packages=()
  for program in "$@"; do
    has "$program" || missing+=("$program") packages+=("$(conda_package "$program")")
  done
  ((${#missing[@]})) || return 0
  for conda in micromamba mamba conda ''; do
    ! has "$conda" || break
  done
  [[ -n $conda ]] || fail "missing programs: ${missing[*]}. Put them on PATH or in KUBEBUILDER_ASSETS," \
    "or install micromamba (https://mamba.readthedocs.io) and they will be fetched from conda-forge."
  say "Fetching ${missing[*]} from conda-forge into $TOOLS"
  [[ ! -d $TOOLS/conda/conda-meta ]] || verb=install
  "$conda" "$verb" --yes --quiet --prefix "$TOOLS/conda" --override-channels --channel conda-forge \
    "${packages[@]}" >&2
}

# Debian's packages are unpacked, not installed: installing these would start services on the
# host, and could displace its container engine.
unpack_debian() {
  (($#)) || return 0
  has apt-get || return 1
  say "Fetching $* from the system's package sources into $TOOLS"
  local downloads status=0 package
  downloads=$(mktemp -d)
  chmod a+rwx "$downloads" # apt downloads as a user of its own
  [[ $EUID != 0 ]] || apt-get update -qq >&2
  mkdir -p "$TOOLS/debian"
  (cd "$downloads" && apt-get download -qq "$@" >&2) || status=1
  for package in "$downloads"/*.deb; do
    ((status)) || dpkg-deb --extract "$package" "$TOOLS/debian" || status=1
  done
  rm -rf "$downloads"
  return "$status"
}

# The reference registry. Fails where it cannot be had.
try_docker_registry() { has docker-registry || unpack_debian docker-registry; }

# conda-forge's Prometheus comes without it.
try_promtool() { has promtool || unpack_debian prometheus; }

try_browser() { has chromium && has chromedriver; }

try_ansible() {
  has java || return 1
  has ansible-rulebook && return
  say "Fetching ansible-rulebook from PyPI into $TOOLS"
  python3 -m venv "$TOOLS/ansible" &&
    "$TOOLS/ansible/bin/pip" install --quiet ansible-rulebook==1.3.2 ansible-core==2.19.15 >&2
}

cni_plugins() {
  local folder
  for folder in /usr/lib/cni /opt/cni/bin /usr/libexec/cni "$TOOLS/debian/usr/lib/cni"; do
    [[ ! -x $folder/bridge ]] || { echo "$folder" && return; }
  done
  return 1
}

static_busybox() {
  local program
  for program in "$TOOLS"/debian/{usr/,}bin/busybox "$(command -v busybox)"; do
    if [[ -x $program ]] && ! ldd "$program" >/dev/null 2>&1; then echo "$program" && return; fi
  done
  return 1
}

try_container_runtime() {
  local unpack=()
  if ! { has ip && has iptables && has conntrack; }; then
    has apt-get || return 1
    say "Installing iproute2, iptables and conntrack"
    apt-get update -qq >&2
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
      iproute2 iptables conntrack libseccomp2 >/dev/null || return 1
  fi
  has containerd || unpack+=(containerd)
  has runc || unpack+=(runc)
  cni_plugins >/dev/null || unpack+=(containernetworking-plugins)
  static_busybox >/dev/null || unpack+=(busybox-static)
  unpack_debian ${unpack[@]+"${unpack[@]}"}
}

# Succeeds if pods can really run here. Otherwise prints why they cannot.
can_run_pods() {
  if [[ $(uname) != Linux || $EUID != 0 ]]; then
    echo "real pods need root on Linux"
  elif ! unshare --net --mount --pid --fork --mount-proc true 2>/dev/null; then
    echo "real pods need the right to create Linux namespaces"
  elif ! try_container_runtime; then
    echo "real pods need containerd, runc, the CNI plugins, a static busybox, iproute2, iptables and conntrack"
  else
    return 0
  fi
  return 1
}
