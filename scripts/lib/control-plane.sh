# shellcheck shell=bash
# A cluster's credentials, registry and control plane. The caller sets DIR, ADDRESS and REGISTRY,
# and works in DIR.

# Only what operators rely on. Each further controller would cost an idle cluster CPU.
CONTROLLERS=deployment,replicaset,garbagecollector,namespace,serviceaccount,serviceaccount-token
CONTROLLERS+=,clusterrole-aggregation,root-ca-cert-publisher,endpoint,endpointslice,nodelifecycle
CONTROLLERS+=,job,statefulset,daemonset

spawn() { "$@" >"$DIR/log/${1##*/}.log" 2>&1 & }

new_key() { openssl ecparam -genkey -name prime256v1 -noout -out "$1.key"; }

# certificate NAME SECTION [X509_FLAG...]: a key and a certificate with that section's extensions.
certificate() {
  new_key "$1"
  openssl req -new -config openssl.cnf -key "$1.key" -subj "/CN=$1" |
    openssl x509 -req -sha256 -days 365 -extfile openssl.cnf -extensions "$2" -out "$1.crt" "${@:3}"
}

write_credentials() {
  local port=$1 token
  cat >openssl.cnf <<INI
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:true
keyUsage = keyCertSign, digitalSignature
[server]
extendedKeyUsage = serverAuth
subjectAltName = IP:$ADDRESS, IP:10.96.0.1, DNS:kubernetes.default.svc
INI
  certificate ca authority -signkey ca.key
  certificate front-proxy authority -signkey front-proxy.key
  certificate api server -CA ca.crt -CAkey ca.key -set_serial 2
  new_key accounts
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  cat >kubeconfig <<YAML
apiVersion: v1
kind: Config
current-context: throwaway
clusters: [{name: throwaway, cluster: {server: "https://$ADDRESS:$port", certificate-authority: "$DIR/ca.crt"}}]
users: [{name: user, user: {token: "$token"}}]
contexts: [{name: throwaway, context: {cluster: throwaway, user: user}}]
YAML
  # Webhooks tell the controller manager's requests by its usual name.
  echo "$token-manager,system:kube-controller-manager,manager,system:masters" >>tokens.csv
  sed "s/$token/&-manager/" kubeconfig >manager.kubeconfig
}

start_registry() {
  if has docker-registry; then
    cat >registry.yaml <<YAML
version: 0.1
log: {level: warn, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: "$DIR/images"}, delete: {enabled: true}}
http: {addr: "$REGISTRY"}
YAML
    spawn docker-registry serve registry.yaml
  else
    spawn crane registry serve --address "$REGISTRY"
  fi
}

# The audit log lists what Keelson writes, for tests and benchmarks to count.
write_audit_policy() {
  cat >audit.yaml <<YAML
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, resources: [{group: coordination.k8s.io}, {group: authorization.k8s.io}]}
  - level: Metadata
    userGroups: ["system:serviceaccounts:olm"]
    verbs: [create, update, patch, delete, deletecollection]
YAML
}

# run_api_server FLAG...: it is started again each time that it is killed, as `restart-api` does.
run_api_server() {
  local status=137
  while ((status == 137)); do
    spawn kube-apiserver "$@"
    echo $! >api-server.pid
    status=0
    wait $! || status=$?
  done
}

# start_control_plane [APISERVER_FLAG...]
start_control_plane() {
  local port etcd peer
  port=$(free_port) etcd=http://127.0.0.1:$(free_port) peer=http://127.0.0.1:$(free_port)
  write_credentials "$port"
  write_audit_policy
  spawn etcd --data-dir etcd --unsafe-no-fsync --heartbeat-interval 500 --election-timeout 2500 \
    --listen-client-urls "$etcd" --advertise-client-urls "$etcd" --listen-peer-urls "$peer" \
    --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"
  run_api_server --etcd-servers "$etcd" --bind-address "$ADDRESS" --secure-port "$port" \
    --advertise-address "$ADDRESS" --tls-cert-file api.crt --tls-private-key-file api.key \
    --client-ca-file ca.crt --token-auth-file tokens.csv --authorization-mode RBAC \
    --service-cluster-ip-range 10.96.0.0/16 --allow-privileged --kubelet-preferred-address-types InternalIP \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
    --service-account-issuer https://kubernetes.default.svc \
    --requestheader-client-ca-file front-proxy.crt --requestheader-username-headers X-Remote-User \
    --requestheader-group-headers X-Remote-Group --requestheader-extra-headers-prefix X-Remote-Extra- \
    --proxy-client-cert-file front-proxy.crt --proxy-client-key-file front-proxy.key \
    --audit-policy-file audit.yaml --audit-log-path "$DIR/log/audit.log" "$@" &
  await 120 grep -q 'Serving securely' log/kube-apiserver.log
  await 120 kubectl get --raw /readyz
  spawn kube-controller-manager --kubeconfig manager.kubeconfig --leader-elect=false --secure-port 0 \
    --controllers "${KEELSON_CONTROLLERS:-$CONTROLLERS}" --service-account-private-key-file accounts.key --root-ca-file ca.crt \
    --kube-api-qps 200 --kube-api-burst 400
}
