"""Checks that a table on 3 workers trains as PyTorch's sparse embedding does."""

import sys

from bench.support.common import print_table, run_peer


def main() -> None:
    results = run_peer("pyg", "torch_optimizers", workers=3)
    rows = [[name, f"{moved:.2f}", f"{apart:.1e}"] for name, moved, apart in results]
    print_table(["Optimiser", "Largest change", "Largest difference"], rows)
    sys.exit(0 if all(moved > 0.1 and apart < 1e-5 * moved for _, moved, apart in results) else 1)


if __name__ == "__main__":
    main()
