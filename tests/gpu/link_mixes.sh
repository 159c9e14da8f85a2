#!/usr/bin/env bash
# Runs the program in linked/ on a Hopper GPU, in every mix of assemblers and linkers.
# Usage: link_mixes.sh WARPSMITH. NVIDIA's nvcc must be on the PATH.
set -euo pipefail
warpsmith=$(realpath "$1")
sources=$(realpath "$(dirname "$0")")/linked
libraries=$(dirname "$(realpath "$(command -v nvcc)")")/../lib
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export XDG_CACHE_HOME=$scratch/cache
cd "$scratch"

# The first word says whose tools do the work, and whether they write debug sections.
build() {
    case $1 in
    ours) "$warpsmith" nvcc -arch=sm_90 "${@:2}" ;;
    theirs) nvcc -arch=sm_90 -L "$libraries" "${@:2}" ;;
    *) build "${1%-G}" -G "${@:2}" ;;
    esac
}

for maker in ours theirs ours-G theirs-G; do
    mkdir "$maker"
    (cd "$maker" && build "$maker" -dc "$sources"/*.cu && ar rc libarchived.a archived.o) &
done
wait

# The linker, then the assemblers of main.cu, parts.cu and archived.cu.
mixes=(
    "theirs theirs theirs theirs" "theirs ours ours ours"
    "ours "{ours,theirs}" "{ours,theirs}" "{ours,theirs}
    "ours-G ours-G ours-G ours-G" "ours-G theirs-G theirs-G theirs-G"
)
for index in "${!mixes[@]}"; do
    read -r linker main parts archived <<<"${mixes[index]}"
    {
        build "$linker" "$main/main.o" "$parts/parts.o" -L "$archived" -larchived -o "app$index" \
            -Xnvlink -suppress-stack-size-warning && timeout 40 "./app$index"
    } >"out$index" 2>&1 &
done
wait
failed=0
for index in "${!mixes[@]}"; do
    if [[ $(<"out$index") == $'linked 7\nright' ]]; then
        echo "PASS linker and assemblers: ${mixes[index]}"
    else
        echo "FAIL linker and assemblers: ${mixes[index]}" && head -14 "out$index"
        failed=$((failed + 1))
    fi
done
((failed == 0))
