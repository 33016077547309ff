#!/bin/sh
# Short runs of the trainers, for ThreadSanitizer to watch. Usage: threads.sh COVEY
set -eu
covey=$1
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

# A report goes to the workers' log, and the run may still succeed after a restart.
train() {
    "$covey" train "$@" -n 2 --threads 3 --steps 8 --checkpoint-every 2 --out run
    [ ! -s run/workers.log ] || { cat run/workers.log; exit 1; }
    rm -r run
}

"$covey" generate graph --nodes 2000 --edges 20000 --features 16 --classes 4 --out graph
"$covey" generate table --rows 20000 --features 40 --out rows.csv
train sage graph --embedding 8 --fanout 5,4 --hidden 16 --batch 400
train sage graph --task link --fanout 5,4 --hidden 16 --batch 200
train linear rows.csv --batch 10000
