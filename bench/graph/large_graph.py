"""Whether the work of a step costs more on a graph ten times as large as workload G."""

import shutil
import statistics
from functools import partial

from bench.support.common import G_NODES, one_core, print_table, workload_g
from bench.support.graph_calls import Sampler
from bench.support.steps import mean_sizes, step_seconds
from bench.support.stored_graph import Array
from bench.support.timing import FANOUTS, rates, seed_batches

ROUNDS = 5


def main() -> None:
    graphs = {"G": workload_g(), "10 times G": workload_g(10)}
    counts = dict(zip(graphs, [G_NODES, 10 * G_NODES], strict=True))
    one_core()

    def sample(sampler: Sampler, seeds: Array) -> int:
        sampler.sample(seeds)
        return int(sampler.edges().count)

    # Ids are shuffled, so the first million are as good as any.
    sides = {name: partial(sample, Sampler(graph, [FANOUTS])) for name, graph in graphs.items()}
    sampling = rates(seed_batches(G_NODES, 40), dict(sides))
    turns = [
        {name: step_seconds(graph, "--slices 1 --threads 1") for name, graph in graphs.items()}
        for _ in range(ROUNDS)
    ]
    costs, rows = [], []
    for name, graph in graphs.items():
        sizes = mean_sizes(graph, counts[name], 1024)
        step = statistics.median(turn[name] for turn in turns)
        costs.append([1e9 / sampling[name], 1e9 * step / sizes.edges, 1e12 * step / sizes.flops()])
        figures = [f"{sizes.edges:,.0f}", f"{sizes.flops() / 1e9:.1f}", f"{1000 * step:.0f}"]
        rows.append([name, *figures, *(f"{cost:.1f}" for cost in costs[-1])])
    rows.append(["Ratio", "", "", "", *(f"{b / a:.2f}" for a, b in zip(*costs, strict=True))])
    header = ["Graph", "Sampled edges", "GFLOP", "ms a step", "Sampling, ns an edge"]
    print_table([*header, "Step, ns an edge", "Step, ms a GFLOP"], rows)
    shutil.rmtree(graphs["10 times G"])


if __name__ == "__main__":
    main()
