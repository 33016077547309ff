"""Local steps against periodic allreduce, for a small transformer. race.py has the method."""

import sys

from bench.mix import race
from bench.mix.transformer_worker import Transformer


def main() -> None:
    race.run(
        race.Race(
            program=lambda: [sys.executable, "-m", "bench.mix.transformer_worker"],
            weights=sum(parameter.numel() for parameter in Transformer().parameters()),
            step_seconds=0.03,
            megabits=[4],
            rates=[0.0035, 0.005, 0.007, 0.01],
            periods={"allreduce": [32, 64, 128, 256], race.MIX: [16, 32]},
            reference=race.Trial("allreduce", 1, 0.01, 100),
            most_steps=385,
            timed=2,
        )
    )


if __name__ == "__main__":
    main()
