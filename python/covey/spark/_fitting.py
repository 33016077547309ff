"""A whole fit as a chain of links, for the estimators."""

import uuid
from typing import Any

from covey._arrays import integer
from covey._errors import InputError
from covey._group import signature
from covey.spark._blocks import Blocks
from covey.spark._link import Link
from covey.spark._saver import Saver, settings_of
from covey.spark._steering import Steering
from covey.spark._task import Recipe
from covey.xgboost._state import State

_MOST_CLASSES = 65536


def link_length(name: str, interval: Any, rounds: int) -> int:
    return max(rounds, 1) if interval == -1 else integer(name, interval, 1)


def with_classes(params: dict[str, Any], blocks: Blocks, label: str) -> dict[str, Any]:
    """Adds the objective and the number of classes, where they are not given."""
    found = [summary.classes for summary in blocks.summaries]
    if min(found) < 0 or max(found) > _MOST_CLASSES:
        raise InputError(
            f'"{label}" must hold class numbers from 0 to {_MOST_CLASSES - 1}, as StringIndexer '
            "makes"
        )
    classes = max(*found, 2)
    is_binary = classes == 2 and "num_class" not in params
    params = {"objective": "binary:logistic" if is_binary else "multi:softprob"} | params
    return {"num_class": classes} | params if params["objective"].startswith("multi:") else params


def own_saver(path: str, blocks: Blocks, state: State, recipe: Recipe, *marks: object) -> Saver:
    """For this fit's own folder inside `path`. `marks` are whatever else shapes its trees."""
    settings = settings_of(blocks, recipe.evaluates_training)
    run = signature((settings, sorted(state._params), state._patience, *marks))
    return Saver(f"{path.rstrip('/')}/{run:014x}", blocks, state, settings)


def train_links(
    blocks: Blocks,
    state: State,
    recipe: Recipe,
    rounds: int,
    length: int,
    saver: Saver | None,
    steering: Steering | None = None,
) -> State:
    """Trains until `state` has `rounds` in all, or stops early."""
    token = uuid.uuid4().hex
    try:
        while state.rounds < rounds and not (steering or state).has_stopped:
            count = min(length - state.rounds % length, rounds - state.rounds)
            link = Link(blocks, state, token, count, recipe, steering)
            state, token = link.run(), link.token
            if saver:
                saver.save(state, steering.saved() if steering else {})
    finally:
        if saver:
            saver.wait()
    return state
