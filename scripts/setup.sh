#!/usr/bin/env bash
# Installs what a task lacks, and says what it installs.
#
#   setup.sh build DEPS   the compiler, CMake and the libraries
#   setup.sh test DEPS    Python's test tools in .venv, and Java for Spark
#   setup.sh lint DEPS    clang-format and clang-tidy
#   setup.sh fuzz DEPS    clang and libFuzzer
#   setup.sh bench DEPS   the test tools and LIBLINEAR; each benchmark installs its other peers
#
# DEPS is "conda" for a conda-forge environment in .env, or "system" for Debian's packages.
set -euo pipefail
cd "$(dirname "$0")/.."
task=$1
deps=$2

have() {
    command -v "$1" >/dev/null 2>&1 || { [ "$deps" = conda ] && [ -x ".env/bin/$1" ]; }
}

apt_install() {
    if ! have apt-get; then
        echo "Covey needs these Debian packages or their equivalents: $*" >&2
        echo "Install them and use CMake directly, or put micromamba on PATH; see docs/install.md." >&2
        exit 1
    fi
    local package missing=() sudo=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing with apt-get: ${missing[*]}"
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    "${sudo[@]}" apt-get -qq update
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends "${missing[@]}"
}

# conda_tool ACTION FOLDER SPEC...
conda_tool() {
    "$(command -v micromamba || command -v mamba || command -v conda)" "$1" --yes --quiet \
        --prefix "$PWD/$2" --override-channels --channel conda-forge "${@:3}"
}

conda_install() {
    local spec missing=() action=install
    for spec in "$@"; do
        compgen -G ".env/conda-meta/${spec%%=*}-[0-9]*.json" >/dev/null || missing+=("$spec")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    [ -d .env/conda-meta ] || action=create
    echo "Installing from conda-forge into .env: ${missing[*]}"
    conda_tool "$action" .env "${missing[@]}"
}

# Debian's is too old. The wheel's library needs no Python, so any Python's wheel will do.
xgboost_from_pypi() {
    [ ! -f .xgboost/xgboost/lib/libxgboost.so ] || return 0
    local python=python3
    if ! python3 -m pip --version >/dev/null 2>&1; then
        apt_install python3-pip || return 1
        python=/usr/bin/python3
    fi
    echo "Installing from PyPI into .xgboost: xgboost-cpu"
    "$python" -m pip install --quiet --no-deps --only-binary :all: --ignore-requires-python --target .xgboost \
        'xgboost-cpu>=3.4,<4'
}

for_build() {
    local tools=()
    if [ "$deps" = conda ]; then
        have cc || tools+=(c-compiler)
        have cmake || tools+=(cmake)
        have pkg-config || tools+=(pkg-config)
        conda_install 'openmpi=5' 'onednn=3.*=omp*' 'libxgboost=3.*=cpu*' jansson xxhash zlib metis cmocka \
            "${tools[@]}"
    else
        have cc || tools+=(gcc libc6-dev)
        have cmake || tools+=(cmake)
        have pkg-config || tools+=(pkg-config)
        apt_install libopenmpi-dev openmpi-bin libdnnl-dev libjansson-dev libxxhash-dev zlib1g-dev \
            libmetis-dev libcmocka-dev "${tools[@]}"
        xgboost_from_pypi || echo "Could not install XGBoost; all but \`covey train boost\` will work." >&2
    fi
}

# PyPI's PyTorch brings gigabytes of CUDA libraries; conda-forge has a build without them.
new_test_environment() {
    if [ "$deps" = conda ]; then
        echo "Installing from conda-forge into .venv: Python and PyTorch"
        conda_tool create .venv python=3.12 pip \
            "py$(grep '^torch==' tests/requirements.txt | tr -s =)=cpu*" "$(grep '^numpy==' tests/requirements.txt)"
    elif python3 -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
        python3 -m venv .venv
    else
        apt_install python3-venv
        /usr/bin/python3 -m venv .venv
    fi
}

for_test() {
    # Only root can make the network namespaces that stand for hosts.
    if [ "$(id -u)" = 0 ] && have apt-get && ! have ip; then
        apt_install iproute2
    fi
    if ! have java && [ "$deps" = conda ]; then
        conda_install openjdk=17
    elif ! have java; then
        apt_install default-jre-headless
    fi
    cmp -s tests/requirements.txt .venv/requirements.txt && return 0
    [ -x .venv/bin/python ] || new_test_environment
    echo "Installing from PyPI into .venv: $(cut -d= -f1 tests/requirements.txt | uniq | xargs)"
    .venv/bin/python -m pip install --quiet --root-user-action ignore --requirement tests/requirements.txt
    cp tests/requirements.txt .venv/requirements.txt
}

# Other versions of clang-format lay code out differently.
for_lint() {
    { have clang-format-14 && have clang-tidy-14; } || apt_install clang-format-14 clang-tidy-14
}

for_fuzz() {
    apt_install clang-14 libclang-rt-14-dev
}

for_bench() {
    for_test
    have liblinear-train || apt_install liblinear-tools
}

"for_$task"
