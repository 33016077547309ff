#!/usr/bin/env bash
# cuda.sh DEPS BUILD TOOLKIT [CMAKE FLAG]... leaves the CUDA plug-in in BUILD.
#
# It uses the system's toolkit if that will do, and else conda-forge's, which it installs in the
# folder TOOLKIT. With DEPS "manylinux" it always uses conda-forge's.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
deps=$1
build=$(realpath -m "$2")
toolkit=$(realpath -m "$3")

if [ "$deps" != manylinux ] && nvcc=$("$root/scripts/setup.sh" nvcc); then
    flags=()
else
    "$root/scripts/setup.sh" cuda "$deps" "$toolkit"
    nvcc=$toolkit/bin/nvcc
    cxx=$toolkit/bin/$(uname -m)-conda-linux-gnu-g++
    flags=("-DCMAKE_CXX_COMPILER=$cxx" "-DCMAKE_CUDA_HOST_COMPILER=$cxx"
        "-DCMAKE_CUDA_STANDARD_INCLUDE_DIRECTORIES=$toolkit/include")
fi
# CMake would forget the other flags when it finds that the compiler has changed.
grep -qsx "CMAKE_CUDA_COMPILER:[A-Z]*=$nvcc" "$build/cuda/CMakeCache.txt" || rm -rf "$build/cuda"
"${CMAKE:-cmake}" -S "$root/cmake/cuda" -B "$build/cuda" "-DCMAKE_LIBRARY_OUTPUT_DIRECTORY=$build" \
    -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF "-DCMAKE_CUDA_COMPILER=$nvcc" \
    "${flags[@]}" "${@:4}"
"${CMAKE:-cmake}" --build "$build/cuda" --parallel "${JOBS:-$(nproc)}"
