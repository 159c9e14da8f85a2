#!/usr/bin/env bash
# Checks on a GPU that NVIDIA's tools read warpsmith's line tables. Needs nvcc; a tool that is not
# on the PATH is skipped.
#
#     debug_tools.sh WARPSMITH
set -euo pipefail
warpsmith=$(realpath "$1")
source=$(realpath "$(dirname "$0")/out_of_bounds.cu")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

nvcc -arch=sm_90 -ptx -lineinfo "$source" -o lines.ptx &
nvcc -arch=sm_90 -ptx -G "$source" -o debug.ptx
wait $!
"$warpsmith" ptxas -arch=sm_90 -lineinfo lines.ptx -o lines.cubin
"$warpsmith" ptxas -arch=sm_90 -g debug.ptx -o debug.cubin

status=0
# Runs a command on a cubin whose kernel writes `shift` words along, and looks for each pattern.
check() {
    local cubin=$1 shift=$2 patterns=$3 tool=$4
    if ! command -v "$tool" >/dev/null; then
        echo "$tool: skipped"
        return
    fi
    timeout 20 "${@:4}" "$warpsmith" run "$cubin" --block 32 64xf32 "$shift" >"$tool.log" 2>&1 || true
    local verdict=passed
    for pattern in $patterns; do
        grep -q "$pattern" "$tool.log" || verdict=FAILED status=1
    done
    echo "$tool: $verdict"
    head -n 40 "$tool.log" | sed 's/^/    /'
}

check lines.cubin 33 'cu:3$ cu:7$ cu:12$' compute-sanitizer --show-backtrace device
check debug.cubin 1 'Breakpoint.1,.squares.*cu:12$' cuda-gdb -batch -nx \
    -ex 'set breakpoint pending on' -ex 'break out_of_bounds.cu:12' -ex run -ex backtrace \
    -ex 'print shift' -ex next -ex continue --args
check lines.cubin 1 'data.index..=.value' ncu --section SourceCounters --launch-count 1 \
    --import-source yes --page source --print-source cuda,sass
exit $status
