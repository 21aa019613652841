#!/usr/bin/env bash
# Make .venv and install the project in it, with CUDA and a TensorFlow that suit the driver, if
# there is a GPU.
#
#   bash scripts/setup.sh [EXTRA...]     for example: dev, wandb
#
# PYTHON chooses the interpreter, which must be 3.11 or later.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

python=${PYTHON:-python3}
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "error: Python 3.11 or later is needed. Name one, as in PYTHON=python3.12." >&2
    exit 1
fi

extras=()
for extra in "$@"; do
    [[ $extra == base ]] || extras+=("$extra")
done
driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || driver=
driver=${driver%%$'\n'*}
[[ $driver =~ ^[0-9]+(\.[0-9]+)+$ ]] || driver=
[[ -z $driver ]] || extras+=(cuda)

echo "Installing into $PWD/.venv. This takes a few minutes, once." >&2
[[ -x .venv/bin/pip ]] || "$python" -m venv .venv
target=$(IFS=,; echo ".${extras[*]:+[${extras[*]}]}")
bash scripts/pins.sh "$driver" >.venv/constraints.txt
if ! .venv/bin/pip install -c .venv/constraints.txt --editable "$target" >.venv/install.log 2>&1; then
    tail -n 20 .venv/install.log >&2
    echo "error: the install failed. All of pip's output is in $PWD/.venv/install.log." >&2
    exit 1
fi
# Written last, so that an interrupted install is not taken for a whole one.
echo "base $*" >>.venv/installed
echo "Installed. To have data_prep and electra on your PATH: source $PWD/.venv/bin/activate" >&2
