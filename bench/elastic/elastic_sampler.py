"""What a sampler's reset and commit cost as the data grows, beside Horovod's."""

from bench.support.common import print_table, run_peer

CASES = [
    ("pyg", "covey.BatchSampler", 10**4),
    ("pyg", "covey.BatchSampler", 10**9),
    ("pyg", "covey.horovod", 10**4),
    ("pyg", "covey.horovod", 10**7),
    ("pyg", "covey.horovod", 10**9),
    ("horovod", "horovod.torch", 10**4),
    ("horovod", "horovod.torch", 10**7),
]


def main() -> None:
    rows = []
    for peer, module, samples in CASES:
        reset, commit, memory = run_peer(peer, "elastic_sampler", module, samples)
        figures = [f"{1e3 * reset:.2f}", f"{1e3 * commit:.3f}", f"{memory / 1e6:.0f}"]
        rows.append([f"`{module}`", f"{samples:,}", *figures])
    print_table(["Sampler", "Samples", "Reset, ms", "Commit, ms", "Added memory, MB"], rows)


if __name__ == "__main__":
    main()
