"""Push and pull on workload S, beside DGL's algorithm on tuned Gloo."""

import os

from common import print_table, run_peer


def main() -> None:
    rows = []
    for transport, layers in [("shared memory", None), ("TCP", "self,tcp")]:
        if layers:
            os.environ.update(OMPI_MCA_btl=layers)
        for work, times in run_peer("pyg", "peer_gloo_exchange.py", workers=2).items():
            ours = times.pop("covey")
            best = min(times.values())
            rows.append([work, transport, f"{best:.1f}", f"{ours:.1f}", f"{best / ours:.1f}"])
    print_table(["Exchange", "Covey's transport", "Gloo, ms", "Covey, ms", "Ratio"], rows)


if __name__ == "__main__":
    main()
