#!/usr/bin/env bash
# Builds programs with `warpsmith nvcc`, edits them on the way, and runs them on a Hopper GPU.
# Usage: build_programs.sh WARPSMITH. NVIDIA's nvcc must be on the PATH.
# With clang++-22 there too, three programs are also built through clang.
set -euo pipefail
warpsmith=$(realpath "$1")
here=$(realpath "$(dirname "$0")")
example=$here/../../examples/2mm.cu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export XDG_CACHE_HOME=$scratch/cache

ptx_edit() {
    "$warpsmith" nvcc -arch=sm_90 "$example" -o app --stop-after ptx --keep-dir keep >/dev/null
    "$warpsmith" resume keep && ./app
    sed -i s/0f40400000/0f40A00000/ keep/2mm.ptx
    "$warpsmith" resume keep && ./app
}

sass_edit() {
    "$warpsmith" nvcc -arch=sm_90 "$example" -o app --stop-after sass --keep-dir keep >/dev/null
    sed -i -E '/FMUL/s/, 3\b/, 5/' keep/*.sass
    "$warpsmith" resume keep && ./app
}

saved_log() {
    "$warpsmith" nvcc -arch=sm_90 "$example" -o app --keep
    nvcc -arch=sm_90 "$example" -o app --keep -dryrun \
        -L "$(dirname "$(realpath "$(command -v nvcc)")")/../lib" 2>log
    sed -i s/0f40400000/0f40A00000/ 2mm.ptx
    "$warpsmith" resume log && ./app
}

under_exec() {
    "$warpsmith" exec -- nvcc -arch=compute_80 -code=sm_80,sm_90 "$example" -o app && ./app
}

every_target() {
    WARPSMITH_NO_FALLBACK=1 "$warpsmith" nvcc -arch=compute_75 \
        -code=sm_75,sm_80,sm_86,sm_89,sm_90,compute_75 "$here/thrust_sort.cu" -o app
    "$warpsmith" check app --sass sm_75,sm_80,sm_86,sm_89,sm_90 --keeps-ptx >&2 && ./app
}

thrust() {
    "$warpsmith" nvcc -arch=sm_90 "$here/thrust_sort.cu" -o app && ./app
}

separate() {
    "$warpsmith" nvcc -arch=sm_90 -rdc=true "$here"/separate/*.cu -o app && ./app
}

separate_in_steps() {
    "$warpsmith" nvcc -arch=sm_90 -dc "$here"/separate/*.cu
    "$warpsmith" nvcc -lib steps.o -o libsteps.a
    "$warpsmith" nvcc -arch=sm_90 -dlink main.o -L. -lsteps -o linked.o
    "$warpsmith" nvcc -arch=sm_90 linked.o main.o -L. -lsteps -o app && ./app
}

native() {
    "$warpsmith" nvcc -arch=native "$example" -o app && ./app
}

declare -A wanted=(
    [ptx_edit]="12289 20481" [sass_edit]=20481 [saved_log]=20481 [under_exec]=12289
    [thrust]="sorted 499500" [separate]="111 1110" [separate_in_steps]="111 1110" [native]=12289
    [every_target]="sorted 499500"
)
if command -v clang++-22 >/dev/null; then
    for name in native thrust separate_in_steps; do
        wanted[clang:$name]=${wanted[$name]}
    done
else
    echo "skipped: clang's programs need clang++-22"
fi
for name in "${!wanted[@]}"; do
    mkdir "$scratch/$name"
    [[ $name == clang:* ]] && front_end=clang || front_end=nvidia
    (cd "$scratch/$name" && WARPSMITH_FRONT_END=$front_end "${name#clang:}" >out 2>errors) &
done
wait
failed=0
for name in "${!wanted[@]}"; do
    got=$(xargs <"$scratch/$name/out")
    if [[ $got != "${wanted[$name]}" ]]; then
        echo "$name printed '$got', not '${wanted[$name]}'" && cat "$scratch/$name/errors"
        failed=$((failed + 1))
    fi
done
echo "$((${#wanted[@]} - failed)) passed, $failed failed"
((failed == 0))
