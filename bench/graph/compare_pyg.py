"""Checks that Covey's samples equal pyg-lib's, in every mode that draws nothing at random."""

import sys

from bench.support.common import print_table, run_peer


def main() -> None:
    results = run_peer("pyg", "pyg_compare")
    rows = [[name, str(edges), "equal" if equal else "DIFFERENT"] for name, edges, equal in results]
    print_table(["Case", "Edges", "Result"], rows)
    sys.exit(0 if all(equal and edges for _, edges, equal in results) else 1)


if __name__ == "__main__":
    main()
