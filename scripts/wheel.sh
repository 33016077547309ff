#!/usr/bin/env bash
# wheel.sh DEPS BUILD CUDA leaves one wheel in BUILD/dist. CUDA is auto, on or off.
#
# With conda's libraries and MPI it is a manylinux wheel, or this fails. With the system's
# libraries, or a site's MPI in MPI_HOME, it is for machines that have those.
set -euo pipefail
deps=$1
build=$2
tools=$build/wheel-tools/bin

scripts/setup.sh wheel "$deps" "$build"
rm -rf "$build"/dist/covey-*.whl "$build/unchecked"
pip_wheel=("$tools/python" -m pip wheel --no-deps -C "cmake.define.COVEY_DEPS=$deps"
    -C "cmake.define.COVEY_CUDA=$3")
if [ "$deps" = system ] || [ -n "${MPI_HOME:-}" ]; then
    "${pip_wheel[@]}" -C "cmake.define.MPI_HOME=${MPI_HOME:-}" --wheel-dir "$build/dist" .
    echo "This wheel uses libraries of this machine; see docs/how-to/install.md for one that stands alone."
    exit
fi
"${pip_wheel[@]}" -C cmake.define.COVEY_MANYLINUX=ON --wheel-dir "$build/unchecked" .
# Everything is bundled by now, so auditwheel has only to check the wheel and give it its tag.
"$tools/python" -m auditwheel repair --plat "manylinux_2_28_$(uname -m)" --only-plat \
    --patcher none --wheel-dir "$build/dist" "$build"/unchecked/*.whl
rm -r "$build/unchecked"
