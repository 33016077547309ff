#!/usr/bin/env bash
# Trains on 4 workers and kills one, trains again on 1 worker, and compares the two models.
set -euo pipefail
covey=$1
folder=$2
rm -rf "$folder"
mkdir -p "$folder"
train=("$covey" train sage "$folder/graph" --fanout 10,10 --hidden 64 --lr 0.01 --batch 512 --epochs 20
    --checkpoint-every 50)

echo "== Generating a graph"
"$covey" generate graph --nodes 50000 --edges 500000 --features 32 --classes 8 --out "$folder/graph"

echo "== Training on 4 workers"
"${train[@]}" -n 4 --out "$folder/four" >/dev/null &
launcher=$!
trap 'kill "$launcher" 2>/dev/null || true' EXIT
events=$folder/four/events.jsonl
until grep -qs '"event": "step".*"step": [0-9][0-9][0-9]' "$events"; do
    kill -0 "$launcher"
    sleep 0.02
done
victim=$(sed -n 's/.*"event": "start".*"rank": 2, "pid": \([0-9]*\).*/\1/p' "$events")
printf '\n== kill -9 %s (worker 2)\n' "$victim"
kill -9 "$victim"
wait "$launcher"
trap - EXIT
grep -q '"event": "recover"' "$events" || { echo "The kill came too late to matter." >&2; exit 1; }

echo "== Training again on 1 worker"
"${train[@]}" --out "$folder/one"

echo "== The two models"
sha256sum "$folder/four/model.safetensors" "$folder/one/model.safetensors"
cmp "$folder/four/model.safetensors" "$folder/one/model.safetensors"
echo "The same bytes, with a worker killed and without."
