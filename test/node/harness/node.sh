#!/usr/bin/env bash
# Usage: node.sh FOLDER CNI_PLUGINS COMMAND…
# Starts a cluster of one node, imports the images in FOLDER/images, and runs COMMAND.
# As the first process of a PID namespace, it takes every daemon and container with it when it ends.
set -euo pipefail
folder=$1 cni_plugins=$2 && shift 2

# A kubelet on the host would set kernel.panic and take over the cgroup tree.
if [[ $$ != 1 ]]; then
  echo "node.sh runs only in namespaces of its own. Use \`npm run test:node\`." >&2
  exit 1
fi

# From here on nothing can change the host's kernel settings, cgroups, network or system folders.
isolate() {
  hostname node1
  mkdir lib log net cni tmp settings
  mount --no-mtab -t tmpfs tmpfs /run
  mount --bind /proc/sys/net net
  mount --bind /proc/sys /proc/sys
  mount -o remount,bind,ro /proc/sys
  mount --move net /proc/sys/net
  # The kubelet sets these unless it finds them so.
  for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
    file=$(mktemp -p settings)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
  if mountpoint -q /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi
  for place in /sys/fs/cgroup/* /sys/fs/cgroup; do
    if mountpoint -q "$place"; then mount -o remount,bind,ro "$place"; fi
  done
  mount --bind lib /var/lib
  mount --bind log /var/log
  mount --make-rshared /
  ip link set lo up
  ip link add cni0 type bridge
  ip addr add 10.88.0.1/16 dev cni0
  ip link set cni0 up
  ip route add default dev cni0
  echo 1 >/proc/sys/net/ipv4/ip_forward
}

configure() {
  openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  cat >kubeconfig <<END
apiVersion: v1
kind: Config
current-context: node
clusters: [{ name: node, cluster: { server: "https://10.88.0.1:6443", certificate-authority: "$folder/certs/apiserver.crt" } }]
users: [{ name: admin, user: { token: "$token" } }]
contexts: [{ name: node, context: { cluster: node, user: admin } }]
END
  # runc always wants cgroups.
  printf '#!/bin/sh\nexec "%s" --cgroup-manager=disabled "$@"\n' "$(command -v crun)" >crun
  chmod +x crun
  cat >cni/pods.conflist <<END
{ "cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
  "ipam": { "type": "host-local", "subnet": "10.88.0.0/16", "routes": [{ "dst": "0.0.0.0/0" }] } }] }
END
  cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "local.test/busybox:1"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = { bin_dir = "$cni_plugins", conf_dir = "$folder/cni" }
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { BinaryName = "$folder/crun" }
END
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
featureGates: { KubeletInUserNamespace: true }
localStorageCapacityIsolation: false
evictionHard: {}
imageGCHighThresholdPercent: 100
maxPods: 250
resolvConf: ""
clusterDNS: [10.88.0.1]
clusterDomain: cluster.local
makeIPTablesUtilChains: false
volumePluginDir: "$folder/volume-plugins"
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
END
  cat >Corefile <<END
.:53 {
  bind 10.88.0.1
  kubernetes cluster.local {
    kubeconfig "$KUBECONFIG" node
  }
}
END
}

declare -A daemons

# Less garbage collection: on two cores, time is scarcer than memory.
start() {
  GOGC=400 "$@" >"log/$1.log" 2>&1 &
  daemons[$1]=$!
}

give_up() {
  echo "The node did not start: $1" >&2
  tail -n 5 "$2" >&2
  exit 1
}

await() {
  local deadline=$((SECONDS + 180))
  until "$@" >log/await.log 2>&1; do
    for name in "${!daemons[@]}"; do
      kill -0 "${daemons[$name]}" 2>/dev/null || give_up "$name stopped." "log/$name.log"
    done
    ((SECONDS < deadline)) || give_up "\`$*\` kept failing." log/await.log
    sleep 0.5
  done
}

start_all() {
  start etcd --data-dir=etcd --unsafe-no-fsync
  start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=certs --advertise-address=10.88.0.1 \
    --service-cluster-ip-range=10.96.0.0/16 --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
    --authorization-mode=RBAC --token-auth-file=tokens.csv --kubelet-preferred-address-types=InternalIP
  start containerd --config containerd.toml
  await test -S /run/containerd/containerd.sock
  for archive in images/*.tar; do await ctr -n k8s.io images import "$archive"; done
  await kubectl get --raw /readyz
  start kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 \
    --root-ca-file=certs/apiserver.crt --service-account-private-key-file=accounts.key \
    --flex-volume-plugin-dir=volume-plugins --kube-api-qps=200 --kube-api-burst=400
  start kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0
  start kubelet --config=kubelet.yaml --kubeconfig=kubeconfig --node-ip=10.88.0.1
  start kube-proxy --kubeconfig=kubeconfig --proxy-mode=nftables --masquerade-all --oom-score-adj=0 \
    --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
  start coredns -conf Corefile
  await kubectl wait --for=condition=Ready node/node1 --timeout=1s
  await kubectl get serviceaccount default
}

export KUBECONFIG=$folder/kubeconfig KUBECACHEDIR=$folder/kubectl
pushd "$folder" >/dev/null
trap 'echo "The node did not start: \`$BASH_COMMAND\` failed." >&2' ERR
set -E
isolate
configure
start_all
trap - ERR
popd >/dev/null
TMPDIR=$folder/tmp "$@"
