#!/usr/bin/env bash
# Makes each package from the last commit. Installs the wheel and the git URL outside the checkout, and
# has each compile and run the README's example.
# Usage: check.sh [PROFILE [wheel] [git] [crates]]. It builds the workspace once for each.
set -euo pipefail
profile=${1:-release}
kinds=("${@:2}")
((${#kinds[@]})) || kinds=(wheel git crates)
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
commit=$(git -C "$repository" rev-parse HEAD)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
git clone --quiet "$repository" source
git -C source checkout --quiet "$commit"
cp source/examples/saxpy.ptx .

example() {
    "$1/bin/warpsmith" ptxas -arch=sm_90 saxpy.ptx -o saxpy.cubin
    "$1/bin/warpsmith" run saxpy.cubin --block 8 n=8 a=2.0 x=8xf32:index y=8xf32:100 | grep -F '112.0, 114.0]'
    rm saxpy.cubin
}

from_wheel() {
    python3 -m venv environment
    environment/bin/pip wheel --quiet --config-settings "profile=$profile" ./source
    environment/bin/pip install --quiet warpsmith-*.whl
    ls warpsmith-*.whl environment/include/warpsmith/*.h
    example environment
    python3 -c 'import ctypes; ctypes.CDLL("environment/lib/libwarpsmith_jit.so").nvJitLinkCreate'
    XDG_CACHE_HOME=$scratch environment/bin/warpsmith exec -- printenv PYTHONPATH
}

from_git() {
    cargo install --quiet --locked --git "file://$scratch/source" --rev "$commit" warpsmith \
        --profile "$profile" --root installed
    example installed
}

from_crates() {
    (cd source && cargo package --quiet --workspace --locked)
}

for kind in "${kinds[@]}"; do
    "from_$kind"
    echo "$kind: passed"
done
