"""The machine, and the bare rates of one core that the other benchmarks' limits come from."""

from pathlib import Path

from bench.support.common import limits, print_table


def main() -> None:
    info = Path("/proc/cpuinfo").read_text()
    sets = [name for name in ["avx2", "avx512f", "avx512_bf16", "amx_bf16"] if f" {name} " in info]
    rates = limits()
    rows = [
        ["Instruction sets", ", ".join(sets)],
        ["oneDNN's dense products in cache, fp32", f"{rates['fp32'] / 1e9:.0f} GFLOP/s"],
        ["The same in bf16", f"{rates['bf16'] / 1e9:.0f} GFLOP/s"],
        ["Random words out of 400 MB, fetched ahead", f"{rates['words'] / 1e6:.0f} million/s"],
        ["Reading random rows of 512 bytes out of that", f"{rates['rows'] / 1e9:.1f} GB/s"],
        ["Sending and receiving over loopback TCP", f"{rates['socket'] / 1e9:.1f} GB/s"],
    ]
    print_table(["One core's work", "Best rate"], rows)


if __name__ == "__main__":
    main()
