#!/usr/bin/env bash
# Starts an sccache scheduler and a build server on loopback, and compiles through them with warpsmith.
# Usage: sccache_distributed.sh WARPSMITH [FIRST_PORT]
# Needs root, bubblewrap, sccache, sccache-dist and a CUDA toolkit.
set -euo pipefail
warpsmith=$(realpath "$1")
scheduler=127.0.0.1:${2:-10600}
server=127.0.0.1:$((${2:-10600} + 1))
example=$(realpath "$(dirname "$0")/../examples/2mm.cu")
scratch=$(mktemp -d)
cd "$scratch"
export XDG_CACHE_HOME=$scratch/cache SCCACHE_DIR=$scratch/objects
export SCCACHE_CONF=$scratch/client.toml SCCACHE_SERVER_UDS=$scratch/socket

started=()
finish() {
    sccache --stop-server >/dev/null 2>&1 || true
    kill "${started[@]}" || true
    wait
    rm -rf "$scratch"
}
trap finish EXIT

key=$(sccache-dist auth generate-jwt-hs256-key)
client_token=$(sccache-dist auth generate-shared-token)
server_token=$(sccache-dist auth generate-jwt-hs256-server-token --secret-key="$key" --server "$server")
cat >scheduler.toml <<END
public_addr = "$scheduler"
client_auth = { type = "token", token = "$client_token" }
server_auth = { type = "jwt_hs256", secret_key = "$key" }
END
cat >server.toml <<END
public_addr = "$server"
scheduler_url = "http://$scheduler"
cache_dir = "$scratch/toolchains"
builder = { type = "overlay", build_dir = "$scratch/build", bwrap_path = "$(command -v bwrap)" }
scheduler_auth = { type = "jwt_token", token = "$server_token" }
END
cat >client.toml <<END
[dist]
scheduler_url = "http://$scheduler"
cache_dir = "$scratch/packed"
auth = { type = "token", token = "$client_token" }
END

# Waits until the scheduler's status has this text in it.
await() {
    for _ in {1..100}; do
        [[ $(sccache --dist-status) == *"$1"* ]] && return
        sleep 0.2
    done
    echo "sccache never reported $1" && cat ./*.log && exit 1
}
SCCACHE_NO_DAEMON=1 sccache-dist scheduler --config scheduler.toml 2>scheduler.log &
started+=($!)
sleep 1
SCCACHE_NO_DAEMON=1 sccache-dist server --config server.toml 2>server.log &
started+=($!)
await '"num_servers":1'

"$warpsmith" toolkit cuda >/dev/null
sccache "$scratch/cuda/bin/nvcc" -arch=sm_90 -c "$example" -o ours.o
# cudafe++, cicc, ptxas and the host compiler.
sccache --show-stats | grep -E "$server +4$"
"$warpsmith" inspect ours.o --json | grep '"tool": "warpsmith"'

# A server does not get NVIDIA's ptxas, so for other targets that step must stay here.
echo "toolchains = [{ type = 'no_dist', compiler_executable = '$scratch/cuda/bin/ptxas' }]" >>client.toml
sccache --stop-server >/dev/null
await '"num_servers":1'
sccache "$scratch/cuda/bin/nvcc" -arch=sm_120 -gencode arch=compute_90,code=sm_90 -c "$example" -o both.o
"$warpsmith" check both.o --sass sm_90,sm_120
echo passed
