"""What lets a script that was written for XGBoost call Covey, and catch what it raises."""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from xgboost.core import XGBoostError

from covey._errors import ArgumentError, NumericError

P = ParamSpec("P")
T = TypeVar("T")


class RefusalError(ArgumentError, XGBoostError):  # type: ignore[misc]
    """Both Covey's error and XGBoost's, so that a handler of either takes it."""


class BadValueError(NumericError, XGBoostError):  # type: ignore[misc]
    """The same for a value that cannot be trained on."""


class XGBoostWarning(UserWarning, RuntimeWarning):
    """XGBoost's own package gives these as the first kind, and Covey its warnings as the second."""


_ERRORS = {ArgumentError: RefusalError, XGBoostError: RefusalError, NumericError: BadValueError}


def as_in_xgboost(function: Callable[P, T]) -> Callable[P, T]:
    """The function raises the errors above. Like XGBoost's, it also takes its keyword-only
    arguments by position, with a warning."""
    parameters = inspect.signature(function).parameters.values()
    placed = sum(one.kind == one.POSITIONAL_OR_KEYWORD for one in parameters)
    named = [one.name for one in parameters if one.kind == one.KEYWORD_ONLY]
    call: Any = function

    @functools.wraps(function)
    def wrapper(*arguments: P.args, **options: P.kwargs) -> T:
        late = dict(zip(named, arguments[placed:], strict=False))
        if late:
            warnings.warn(f"give {', '.join(late)} by keyword", FutureWarning, stacklevel=2)
        try:
            result: T = call(
                *arguments[:placed], *arguments[placed + len(late) :], **late, **options
            )
        except (ArgumentError, NumericError, XGBoostError) as error:
            if type(error) not in _ERRORS:
                raise
            raise _ERRORS[type(error)](*error.args).with_traceback(error.__traceback__) from None
        return result

    return wrapper
