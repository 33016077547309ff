#!/usr/bin/env bash
# run.sh COVEY BUILD RUNS SEED [TARGET]...
# Makes seeds, and runs each fuzz target on them. An input that fails is left in BUILD.
set -euo pipefail
covey=$(realpath "$1")
build=$(realpath "$2")
# A number of runs, or of seconds such as 600s.
length=-runs=$3
[[ $3 != *s ]] || length=-max_total_time=${3%s}
seed=$4
shift 4
[ $# -gt 0 ] || set -- rows import graph checkpoint model launch
work=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{seeds/{rows,import,graph,checkpoint,model,launch},files}
cd "$work/files"

printf 'id,size,kind,day,label\n1,0.5,a,2024-01-05,yes\n2,,"b ""c""",2024-02-01T10:00Z,no\n3,2,a,NA,no\n' >rows.csv
printf '1 qid:3 1:0.5 7:2 # note\n-1 qid:3 2:1e-3\n' >rows.svm
printf 'src,dst,timestamp,weight,size\na,b,1,0.5,1\nb,c,7,2,2\nc,a,3,1,3\n' >edges.csv
printf 'id,x,label,split\na,1,u,train\nb,2,v,train\nc,3,u,test\n' >nodes.csv
{
    "$covey" generate table --rows 3 --features 2 --out rows.npy
    "$covey" import --edges edges.csv --edge-feature-columns size --nodes nodes.csv --parts 2 --out graph
    "$covey" train linear rows.csv --steps 2 --out linear
    "$covey" train sage graph --fanout 1 --steps 2 --out sage
    "$covey" import --edges edges.csv --edge-type a:b:c --out typed
    "$covey" train gat typed --metric mrr --fanout 1,1 --hidden 4 --steps 2 --out gat
} >log 2>&1 || { cat log && exit 1; }

cp rows.* ../seeds/rows
gzip <rows.svm >../seeds/rows/zipped
printf '\xef\xbb\xbfTitle\r\n\r\nsep=;\r\nA;B;\r\n1,5;2;\r\n# x\r\n2,5;3;\r\n' >../seeds/rows/saved
iconv -t UTF-16 rows.csv >../seeds/rows/wide
{ cat edges.csv && printf '\f' && cat nodes.csv; } >../seeds/import/tables
{ cat edges.csv && seq -f '%g,"a' 100 199 | sed 's/$/\nb",1,2,3/' && seq -f 'a,%g,5,1.5,1' 120; } >../seeds/import/long
printf '\x28\xb5\x2f\xfd\x20\x08\x41\0\0%s' $'1,a\n2,b\n' >../seeds/rows/zstd
printf 'userId movieId\n1 2\n2 2\n' >../seeds/import/typed
for features in rows.svm rows.npy; do
    { printf '0 1\n1 0\n\f\f' && cat $features; } >../seeds/import/$features
done
for target in graph checkpoint model; do
    printf 'a few edits, of 12 bytes' >../seeds/$target/edits
done
cp linear/model.safetensors ../seeds/model
cp sage/events.jsonl ../seeds/launch
printf 'r[1-2]n[08-10,3],x 2(x3),1' >../seeds/launch/slurm
printf 'a slots = 2 port=22 # note\nb:3\na\n' >../seeds/launch/hostfile

# A declared size that cannot be had is an error like any other.
export ASAN_OPTIONS=allocator_may_return_null=1
for target in "$@"; do
    if "$build/fuzz_$target" -seed="$seed" "$length" -max_len=4096 -timeout=60 \
        -artifact_prefix="$build/$target-" "../seeds/$target" >log 2>&1; then
        echo "fuzz_$target: $(grep -o 'DONE *cov: [0-9]*' log | tr -s ' '), $(tail -1 log)"
    else
        grep -v '^#[0-9]' log | tail -150
        exit 1
    fi
done
