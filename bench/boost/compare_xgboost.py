"""Makes seeded random calls of `train`, `cv` and the estimators, in XGBoost and in Covey.

Both must return and print the same, or both must refuse the call. Where the trees depend on random
draws, which docs/reference/xgboost.md lists as a difference, the results need only match in form.
Each call is also broken off and resumed in Covey, and must then give the bits of an unbroken one.

Usage: compare_xgboost [CALLS OF EACH KIND [FIRST SEED]]
"""

import contextlib
import inspect
import io
import re
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xgboost

from bench.boost.xgboost_calls import MAKERS, Call
from bench.boost.xgboost_inputs import Draw, Options
from bench.support.common import BUILD, print_table

sys.path.insert(0, str(BUILD / "python"))
import covey.xgboost

TOLERANCE = 2e-4
NUMBER = re.compile(r"-?\d+\.\d+")
# What does not depend on the trees.
FORM = ["error", "type", "features", "metrics", "params", "objective", "classes_", "next draw"]


class Break(Exception):
    pass


class Breaker(xgboost.callback.TrainingCallback):  # type: ignore[misc]
    def __init__(self, epoch: int) -> None:
        self.epoch = epoch

    def before_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if epoch == self.epoch:
            raise Break
        return False


def outcome(package: Any, call: Call, more: Options) -> Options:
    printed = io.StringIO()
    with warnings.catch_warnings(), contextlib.redirect_stdout(printed):
        warnings.simplefilter("ignore")
        try:
            seen = call.run(package, more)
        except (AttributeError, ValueError) as error:
            return {"error": True, "message": str(error).partition("Stack trace")[0]}
    text = printed.getvalue()
    return seen | {"printed": [NUMBER.sub("", text), list(map(float, NUMBER.findall(text)))]}


def differences(ours: Any, theirs: Any, tolerance: float, place: str = "") -> Iterator[str]:
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping) and list(ours) == list(theirs):
        for name in ours:
            yield from differences(ours[name], theirs[name], tolerance, f"{place}/{name}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for number, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from differences(*pair, tolerance, f"{place}/{number}")
    elif isinstance(ours, float | np.ndarray) and np.asarray(ours).dtype.kind == "f":
        is_alike = np.shape(ours) == np.shape(theirs) and theirs is not None
        if not (is_alike and np.allclose(ours, theirs, tolerance, tolerance, equal_nan=True)):
            yield f"{place}: {ours!r:.200} against {theirs!r:.200}"
    elif not np.array_equal(np.asarray(ours, object), np.asarray(theirs, object)):
        yield f"{place}: {ours!r:.200} against {theirs!r:.200}"


def _form(seen: Options) -> Options:
    shapes = {name: np.shape(value) for name, value in seen.items() if type(value) is np.ndarray}
    return shapes | {name: seen.get(name) for name in FORM}


def _resumed(kind: str, seed: int) -> Options:
    with tempfile.TemporaryDirectory() as folder:
        broken, more = MAKERS[kind](Draw(seed)), {"checkpoint_dir": folder, "checkpoint_every": 1}
        callbacks = [Breaker(1 + seed % 3), *broken.options.get("callbacks", [])]
        with contextlib.suppress(Break):
            breaks = {} if "RF" in broken.name else {"callbacks": callbacks}
            outcome(covey.xgboost, broken, more | breaks)
        return outcome(covey.xgboost, MAKERS[kind](Draw(seed)), more)


def compare(kind: str, seed: int) -> tuple[Call, str, list[str]]:
    """The call, how it was compared, and the differences."""
    call = MAKERS[kind](Draw(seed))
    theirs = outcome(xgboost, call, {})
    ours = outcome(covey.xgboost, MAKERS[kind](Draw(seed)), {})
    if "error" in theirs or "error" in ours:
        said = [one.get("message", "no error") for one in (ours, theirs)]
        return call, "refused", [] if "no error" not in said else [" against ".join(said)]
    again = _resumed(kind, seed) | {"printed": ours["printed"]}
    found = [f"resumed {text}" for text in differences(again, ours, 0)]
    if call.is_sampled:
        return call, "sampled", [*differences(_form(ours), _form(theirs), 0), *found]
    return call, "equal", [*differences(ours, theirs, TOLERANCE), *found]


def untried(used: Mapping[str, set[str]]) -> list[str]:
    """XGBoost's documented arguments that no call has had."""
    functions = [("train", xgboost.train), ("cv", xgboost.cv)]
    functions += [("estimators", f) for f in (xgboost.XGBModel, xgboost.XGBRanker.fit)]
    return [
        f"{kind}: {name}"
        for kind, function in functions
        for name in inspect.signature(function).parameters
        if name not in used[kind] | {"self", "kwargs"}
    ]


def main(calls: int = 300, first: int = 0) -> None:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    used: dict[str, set[str]] = defaultdict(set)
    for kind in MAKERS:
        for seed in range(first, first + calls):
            call, how, found = compare(kind, seed)
            counts[kind]["different" if found else how] += 1
            used[kind] |= set() if how == "refused" else call.options.keys()
            if found:
                print(f"{call.name}, seed {seed}: {found[0]}", flush=True)
    columns = ["equal", "sampled", "refused", "different"]
    rows = [[kind, *(str(count[name]) for name in columns)] for kind, count in counts.items()]
    print_table(["Calls", "Equal", "Same form", "Both refuse", "Different"], rows)
    missing = untried(used)
    print(*(f"never tried in {text}" for text in missing), sep="\n")
    sys.exit(1 if missing or any(count["different"] for count in counts.values()) else 0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
