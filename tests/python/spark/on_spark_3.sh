#!/usr/bin/env bash
# on_spark_3.sh BUILD [PYTEST OPTIONS] runs this folder's tests on PySpark 3.5.
#
# That and the libraries of its time go into BUILD/spark-3, which takes all else from .venv.
set -euo pipefail
cd "$(dirname "$0")/../../.."
export COVEY_BUILD=$1
venv=$1/spark-3
wanted=(pyspark==3.5.10 numpy==1.26.4 pandas==2.2.3 pyarrow==17.0.0 scipy==1.13.1 setuptools)
packages='import sysconfig; print(sysconfig.get_path("purelib"))'

if [ "$(cat "$venv/installed" 2>/dev/null)" != "${wanted[*]}" ]; then
    echo "Installing from PyPI into $venv: ${wanted[*]}"
    .venv/bin/python -m venv --clear --without-pip "$venv"
    .venv/bin/python -m pip --python "$venv/bin/python" install --quiet --no-compile "${wanted[@]}"
    .venv/bin/python -c "$packages" >"$("$venv/bin/python" -c "$packages")/others.pth"
    echo "${wanted[*]}" >"$venv/installed"
fi
unset SPARK_HOME
exec "$venv/bin/python" -m pytest tests/python/spark "${@:2}"
