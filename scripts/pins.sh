#!/usr/bin/env bash
# Print pip's constraints: the versions that the tests ran with.
#
#   bash scripts/pins.sh [DRIVER]     with CUDA's libraries, for NVIDIA's driver of that version
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

driver=${1:-}
if [[ ! $driver =~ ^([0-9]+(\.[0-9]+)*)?$ ]]; then
    echo "error: '$driver' is not a driver's version. Give one like 525 or 535.183.01." >&2
    exit 1
fi
if [[ -n $driver ]] && ((10#${driver%%.*} < 530)); then
    grep -v '^tensorflow' constraints.txt
    cat docker/constraints-driver-525.txt
else
    cat constraints.txt
fi
[[ -z $driver ]] || cat docker/constraints-gpu.txt
