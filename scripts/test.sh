#!/usr/bin/env bash
# test.sh BUILD runs the Python tests.
#
# Tests of faults spend much of their time waiting. So those below, which set no short deadline,
# run beside them with the processor time that is left.
set -uo pipefail
export COVEY_BUILD=$1
calm=(tests/cli/test_{answers,columns,formats,gcn,import,links,partition,predict,rows}.py
    tests/cli/test_{same_bits,structure,usage}.py tests/compatibility tests/python/{boost,group}
    tests/python/test_{examples,graph,native,pyg_loaders,pyg_ops,state_models,wheel}.py)
# These take longer each, so they come last, when the linters want less. A process of their own
# keeps the groups and libraries that the tests above have loaded away from them.
late=(tests/cli/test_manual.py tests/gpu tests/python/spark
    tests/python/frameworks/test_{lightning,transformers,stored_by_trainers}.py)
# The other test in this file gives PyTorch only a minute to start.
late_test=tests/python/test_same_bits_in_torch.py::test_on_any_workers_and_after_kills

run_beside() {
    nice -n 10 .venv/bin/python -m pytest -p no:cacheprovider "$@" &
    wait $!
}

(
    trap 'kill $! 2>/dev/null; exit 1' TERM
    run_beside "${calm[@]}"
    first=$?
    run_beside "${late[@]}" "$late_test" && exit $first
) >"$1/calm-tests.log" 2>&1 &
beside=$!
trap 'kill $beside 2>/dev/null' EXIT
.venv/bin/python -m pytest "${calm[@]/#/--ignore=}" "${late[@]/#/--ignore=}" --deselect="$late_test"
status=$?
wait $beside || status=$?
trap - EXIT
cat "$1/calm-tests.log"
exit $status
