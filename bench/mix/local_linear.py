"""Local steps against periodic allreduce, for a logistic model. race.py has the method."""

from bench.mix import race
from bench.mix.mixing import BATCH, TARGET_STEP, WORDS, write_rows
from bench.support.common import BUILD, fresh


def main() -> None:
    files = write_rows(fresh("mixing"))

    def program() -> list[object]:
        rows_folder = fresh("mixing-rows")
        rows_folder.mkdir()
        return [BUILD / "bench_local_steps", *files, rows_folder, BATCH]

    race.run(
        race.Race(
            program=program,
            weights=WORDS + 1,
            step_seconds=0.005,
            megabits=[10, 20, 40],
            rates=[0.5, 0.7, 1, 1.4],
            periods={"allreduce": [16, 32, 64, 96, 128, 256], race.MIX: [8, 16, 24, 32, 48]},
            reference=race.Trial("allreduce", 1, 1, TARGET_STEP),
            most_steps=384,
            timed=2,
            has_mpi=True,
        )
    )


if __name__ == "__main__":
    main()
