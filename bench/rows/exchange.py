"""Push and pull on workload S, beside DGL's algorithm on tuned Gloo."""

import os

from bench.support.common import limits, print_table, run_peer

BYTES = 100_000 * 512  # of a worker's rows


def main() -> None:
    rows, rates = [], limits()
    for transport, layers in [("shared memory", None), ("TCP", "self,tcp")]:
        if layers:
            os.environ.update(OMPI_MCA_btl=layers)
        for work, times in run_peer("pyg", "gloo_exchange", workers=2).items():
            ours = times.pop("covey")
            best = min(times.values())
            least = BYTES / rates["rows"] + (BYTES / 2 / rates["socket"] if layers else 0)
            limit = "" if "Zipf" in work else f"{1000 * least:.1f}"
            rows.append(
                [work, transport, f"{best:.1f}", f"{ours:.1f}", f"{best / ours:.1f}", limit]
            )
    print_table(
        ["Exchange", "Covey's transport", "Gloo, ms", "Covey, ms", "Ratio", "Limit, ms"], rows
    )


if __name__ == "__main__":
    main()
