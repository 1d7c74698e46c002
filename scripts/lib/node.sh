# shellcheck shell=bash
# A node that runs real pods. All of this happens inside the cluster's own network, mount and PID
# namespaces. The caller sets DIR, ADDRESS and REGISTRY, and works in DIR.

start_network() {
  ip link set lo up
  ip link add cni0 address 02:00:0a:58:00:01 type bridge
  ip link add keep-up type veth peer name keep-up-peer # a bridge with no port has no carrier
  ip link set keep-up master cni0 up
  ip link set keep-up-peer up
  ip addr add "$ADDRESS/16" dev cni0
  ip link set cni0 up
  ip route add 10.96.0.0/16 dev cni0
  echo 1 >/proc/sys/net/ipv4/ip_forward
}

# `pause` holds each pod's namespaces. `stand-in` takes the place of operators whose images cannot
# be pulled: like the AWS controllers it starts as ./bin/controller and answers probes on port 8081.
push_base_images() {
  mkdir -p base/bin base/probes
  cp "$(static_busybox)" base/bin/busybox
  echo ok | tee base/probes/healthz >base/probes/readyz
  cat >base/bin/controller <<'SH'
#!/bin/busybox sh
trap 'exit 0' TERM
/bin/busybox httpd -f -p 8081 -h /probes &
wait
SH
  chmod +x base/bin/controller
  push_image "$REGISTRY/pause:1" base /bin/busybox,sleep,2147483647 --insecure
  push_image "$REGISTRY/stand-in:1" base /bin/controller --insecure
}

hide_host_state() {
  local setting
  # The kubelet insists on these host-wide settings, so it is shown private copies.
  for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
    echo "${setting#*=}" >"sysctl-${setting//\//-}"
    mount --bind "sysctl-${setting//\//-}" "/proc/sys/${setting%=*}"
  done
  mkdir -p var-log var-lib
  mount -t tmpfs tmpfs /run
  mount --bind var-log /var/log
  mount --bind var-lib /var/lib
  mount --make-rshared /
}

write_node_configuration() {
  mkdir -p cni
  cat >cni/10-pods.conflist <<JSON
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "hairpinMode": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.88.0.0/16", "gateway": "$ADDRESS"}]],
           "routes": [{"dst": "0.0.0.0/0", "gw": "$ADDRESS"}]}}]}
JSON
  cat >containerd.toml <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"] # it would write to the host's /opt
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$REGISTRY/pause:1"
  restrict_oom_score_adj = true # the machine may lack CAP_SYS_RESOURCE
  disable_cgroup = true         # pods stay in the caller's cgroup
  disable_apparmor = true
  cni = {bin_dir = "$(cni_plugins)", conf_dir = "$DIR/cni"}
[plugins."io.containerd.grpc.v1.cri".registry.mirrors."*"]
  endpoint = ["http://$REGISTRY"]
TOML
  cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
volumePluginDir: $DIR/volume-plugins
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: 0
maxPods: 250
registryPullQPS: 0
resolvConf: ""
syncFrequency: 10s # how soon a pod sees a changed Secret or ConfigMap
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
YAML
}

start_node() {
  push_base_images >log/images.log 2>&1
  write_node_configuration
  hide_host_state
  spawn containerd --config containerd.toml
  spawn kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
  spawn kube-proxy --kubeconfig kubeconfig --hostname-override node --cluster-cidr 10.88.0.0/16 --oom-score-adj 0 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  await 60 test -S /run/containerd/containerd.sock
  spawn kubelet --kubeconfig kubeconfig --config kubelet.yaml --hostname-override node --node-ip "$ADDRESS" \
    --housekeeping-interval 1m
  await 120 kubectl wait --for condition=Ready node/node --timeout 5s
}
