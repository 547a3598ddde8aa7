#!/usr/bin/env bash
# The sandbox contract suite, whole tasks and `helm install` on a real one-node cluster, in an enclosure that nothing
# leaves. Needs Debian, micromamba, and root or sudo.
set -euo pipefail
script=$(realpath "$0")
cd "$(dirname "$script")/../.."
. scripts/lib.sh
. scripts/enclosure.sh

NODE=10.88.0.1
# There is no kube-proxy, so the API server really has the address of its Service.
API=10.96.0.1

daemon() { "$@" >"$state/${1##*/}.log" 2>&1 & }

eventually() {
    local deadline=$((SECONDS + 300))
    until "$@" >"$state/waiting.log" 2>&1; do
        [ $SECONDS -lt $deadline ] || { echo "Gave up waiting for: $*"; tail -n 8 "$state"/*.log; exit 1; }
        sleep 1
    done
}

# Gives containerd a folder as the image localhost/NAME:test.
import_image() {
    local folder=$state/archive-$1
    mkdir "$folder"
    tar -C "$2" -cf "$folder/layer.tar" .
    cat >"$folder/config.json" <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux", "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "86400"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$folder/layer.tar" | cut -d' ' -f1)"]}}
END
    echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"localhost/$1:test\"], \"Layers\": [\"layer.tar\"]}]" >"$folder/manifest.json"
    tar -C "$folder" -c config.json layer.tar manifest.json | ctr -n k8s.io images import - >/dev/null
    rm -r "$folder"
}

start_cluster() {
    local tools=$1 setting token
    ip link add cni0 type bridge
    ip address add $NODE/24 dev cni0
    ip address add $API/32 dev lo
    ip link set cni0 up
    ip route add default dev cni0
    mount --make-rshared /
    # The kubelet would set these for the whole machine.
    for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
        echo "${setting#*=}" >"/run/${setting//\//-}"
        mount --bind "/run/${setting//\//-}" "/proc/sys/${setting%=*}"
    done

    token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >"$state/tokens"
    openssl genrsa -out "$state/accounts.key" 2048 2>/dev/null
    cat >"$KUBECONFIG" <<END
{apiVersion: v1, kind: Config, current-context: test, users: [{name: test, user: {token: "$token"}}],
 clusters: [{name: test, cluster: {server: "https://$API", certificate-authority: $state/api/apiserver.crt}}],
 contexts: [{name: test, context: {cluster: test, user: test}}]}
END
    sed -i '1i ---' "$KUBECONFIG"
    daemon etcd --data-dir /var/lib/etcd
    daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir "$state/api" --secure-port 443 \
        --advertise-address $NODE --token-auth-file "$state/tokens" --authorization-mode RBAC \
        --service-account-key-file "$state/accounts.key" --service-account-signing-key-file "$state/accounts.key" \
        --service-account-issuer https://kubernetes.default.svc --service-cluster-ip-range 10.96.0.0/24 \
        --kubelet-preferred-address-types InternalIP

    mkdir "$state/cni"
    cat >"$state/cni/test.conflist" <<END
{"cniVersion": "1.0.0", "name": "test", "plugins": [{"type": "bridge", "bridge": "cni0",
 "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "gateway": "$NODE", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
    cat >"$state/containerd.toml" <<END
version = 2
root = "$state/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:test"
restrict_oom_score_adj = true
cni = { bin_dir = "$tools/usr/lib/cni", conf_dir = "$state/cni" }
END
    daemon containerd --config "$state/containerd.toml"
    eventually ctr version
    busybox_tree "$state/busybox"
    import_image busybox "$state/busybox"

    eventually kubectl get --raw /readyz
    daemon kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false \
        --service-account-private-key-file "$state/accounts.key" --root-ca-file "$state/api/apiserver.crt" \
        --controllers serviceaccount,root-ca-cert-publisher,deployment,replicaset,nodelifecycle,garbagecollector
    daemon kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false
    cat >"$state/kubelet.yaml" <<END
---
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, cgroupDriver: cgroupfs, failSwapOn: false,
 oomScoreAdj: 0, podPidsLimit: 8192, imageGCHighThresholdPercent: 100, evictionHard: {memory.available: 50Mi},
 authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}, authorization: {mode: AlwaysAllow},
 singleProcessOOMKill: true}
END
    daemon kubelet --kubeconfig "$KUBECONFIG" --config "$state/kubelet.yaml" --node-ip $NODE --hostname-override node \
        --root-dir /var/lib/kubelet --cert-dir "$state/kubelet"
    eventually kubectl wait --for condition=Ready node/node
}

# The image that deploy/Dockerfile makes, from local parts, since there is no registry here.
import_remit() {
    local root=$state/remit library
    busybox_tree "$root"
    strip -o "$root/bin/remit" "$1"
    cp "$(command -v kubectl)" "$root/bin"
    for library in $(ldd "$1" "$root/bin/kubectl" | grep -o '\s/[^ ]*'); do cp -L --parents "$library" "$root"; done
    cp -L --parents /etc/ssl/certs/ca-certificates.crt "$root"
    import_image remit "$root"
}

# Shows that this cluster ignores a deny-all policy, and leaves the listener for sandboxes to fail to reach.
start_listener() {
    kubectl create namespace sandboxes
    kubectl label namespace sandboxes pod-security.kubernetes.io/enforce=baseline
    kubectl create -f - <<END
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: plain}, handler: runc}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: sandboxes},
 spec: {podSelector: {}, policyTypes: [Ingress, Egress]}}
END
    eventually kubectl run listener --image localhost/busybox:test -- nc -ll -p 8080 -e echo reached
    kubectl wait --for condition=Ready --timeout 300s pod/listener
    REMIT_TEST_LISTENER=$(kubectl get pod listener -o 'jsonpath={.status.podIP}')
    kubectl run caller -n sandboxes --image localhost/busybox:test
    kubectl wait -n sandboxes --for condition=Ready --timeout 300s pod/caller
    kubectl exec -n sandboxes caller -- sh -c "sleep 2 | nc $REMIT_TEST_LISTENER 8080" | grep reached
    kubectl delete -n sandboxes pod/caller --now
}

install_chart() {
    local postgres=$1 weed=$2 as=(setpriv --reuid nobody --regid nogroup --clear-groups)
    install -d -o nobody /run/postgres
    (cd / && "${as[@]}" "$postgres/initdb" -D /run/postgres --username remit --auth trust --encoding UTF8 --no-sync >/dev/null)
    echo "host all all 10.88.0.0/24 trust" >>/run/postgres/pg_hba.conf
    daemon "${as[@]}" "$postgres/postgres" -D /run/postgres -h $NODE -k ''
    mkdir "$state/s3"
    AWS_ACCESS_KEY_ID=dummy AWS_SECRET_ACCESS_KEY=dummy-secret daemon "$weed" server -s3 -dir "$state/s3" -ip $NODE \
        -master.volumeSizeLimitMB 16 -volume.max 16 -master.telemetry=false
    eventually curl --fail --silent --aws-sigv4 aws:amz:us-east-1:s3 --user dummy:dummy-secret -X PUT \
        -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' http://$NODE:8333/remit

    local owner pod
    owner=$(openssl rand -hex 32)
    kubectl create secret generic remit --from-literal "database=postgres://remit@$NODE/postgres?sslmode=disable" \
        --from-literal "sealing-key=$(openssl rand -hex 32)" --from-literal "owner-token=$owner" \
        --from-literal "admin-token=$(openssl rand -hex 32)" \
        --from-literal s3-access-key-id=dummy --from-literal s3-secret-access-key=dummy-secret
    helm install remit deploy/helm/remit --wait --timeout 6m --set secret=remit,image=localhost/remit:test \
        --set "blobs.url=s3://remit/test,blobs.endpoint=http://$NODE:8333,sandbox.image=localhost/busybox:test" ||
        { kubectl get pods; kubectl logs deployment/remit; exit 1; }
    for pod in $(kubectl get pods -l app.kubernetes.io/instance=remit -o 'jsonpath={.items[*].status.podIP}'); do
        curl --fail --silent -H "Authorization: Bearer $owner" "http://$pod:7878/v1/policies" | grep -o '"sandboxed"'
    done
    # This takes the chart's settings and rights to make a sandbox.
    kubectl exec deployment/remit -- remit doctor
    [ "$(kubectl auth can-i create pods --as system:serviceaccount:default:remit)" = no ]
}

inside() {
    local tools=$1 postgres=$2 weed=$3 remit=$4 tests
    export PATH=$tools/conda/bin:$tools/usr/bin:$tools/usr/sbin:$PATH KUBECONFIG=$state/kubeconfig
    export REMIT_TEST_IMAGE=localhost/busybox:test REMIT_TEST_HELPER_IMAGE=localhost/remit:test REMIT_TEST_LISTENER
    start_cluster "$tools"
    import_remit "$remit"
    start_listener
    for tests in "${@:5}"; do "$tests" --ignored --nocapture --test-threads 1 full_kubernetes; done
    install_chart "$postgres" "$weed"
}

if [ $# -gt 0 ]; then
    "$@"
    exit
fi

sudo=()
[ "$(id -u)" = 0 ] || sudo=(sudo)
tools=$CACHE/kubernetes
needed=(busybox-static libseccomp2 iproute2 openssl curl binutils)
dpkg -s "${needed[@]}" >/dev/null 2>&1 || apt_install "${needed[@]}"
postgres=$(postgres_bin) || { apt_install postgresql && postgres=$(postgres_bin); }
unpack "$tools" containerd runc containernetworking-plugins
from_conda() {
    [ ! -d "$1/bin" ] || return 0
    echo "Installing from conda-forge into $1: ${*:2}"
    micromamba create --quiet --yes --prefix "$1" --channel conda-forge "${@:2}"
}
from_conda "$tools/conda" kubernetes-{server,node,client}=1.34 etcd kubernetes-helm
from_conda "$CACHE/seaweedfs" seaweedfs

contract=$(test_program remit-sandbox)
tasks=$(test_program remit-cli)
"${sudo[@]}" "$script" enclose "$tools" "$postgres" "$CACHE/seaweedfs/bin/weed" "${tasks%/build/*}/remit" "$contract" "$tasks"
