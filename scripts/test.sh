#!/usr/bin/env bash
# test.sh BUILD runs the Python tests.
#
# Tests of faults spend much of their time waiting. So those below, which set no short deadline,
# run beside them with the processor time that is left.
set -uo pipefail
export COVEY_BUILD=$1
calm=(tests/cli/test_{answers,columns,formats,gcn,import,links,partition,predict,rows}.py
    tests/cli/test_{same_bits,structure,usage}.py tests/compatibility tests/python/{boost,group}
    tests/python/test_{examples,graph,native,pyg_ops,state_models,wheel}.py)

nice -n 10 .venv/bin/python -m pytest -p no:cacheprovider "${calm[@]}" >"$1/calm-tests.log" 2>&1 &
beside=$!
trap 'kill $beside 2>/dev/null' EXIT
.venv/bin/python -m pytest "${calm[@]/#/--ignore=}"
status=$?
wait $beside || status=$?
trap - EXIT
cat "$1/calm-tests.log"
exit $status
