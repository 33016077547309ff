"""A training step in bf16 on workload G and one core, beside tuned DGL."""

import sys

from bench.support.common import has_bf16
from bench.train.train_step import compare

if __name__ == "__main__":
    if has_bf16():
        compare("bf16", {"Covey, bf16, `--slices 1`": 1, "Covey, bf16, 8 slices": 8})
    else:
        print("this processor lacks AVX512-BF16, so the table stays as it is", file=sys.stderr)
