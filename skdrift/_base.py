"""What every skdrift estimator promises: whole fits, and files that keep loading."""

import copy
import functools
import threading
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

from sklearn.base import BaseEstimator

from ._persistence.plain import from_plain, to_plain

FORMAT_VERSION = 2

ADAPTING = threading.Lock()  # Updates from several threads take turns.

Method = TypeVar("Method", bound=Callable[..., Any])


def check_format(version: int) -> None:
    """Files of format 1 call this by name, as they start to load."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, but this skdrift reads formats "
            f"up to {FORMAT_VERSION}. Upgrade skdrift."
        )
    if version < FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, by an older skdrift. Open its "
            "file with skdrift.load(path), which brings it up to date."
        )


class Versioned:
    """Saves its state as plain data, with the version of the format."""

    def __getstate__(self) -> dict[str, Any]:
        return {"_format": FORMAT_VERSION, **to_plain(vars(self))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        check_format(state.pop("_format"))
        vars(self).update(from_plain(state))

    # Copies need no plain form.
    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin


class Estimator(Versioned, BaseEstimator):
    """The base of skdrift's estimators."""


def atomic(fit: Method) -> Method:
    """Make ``fit`` start afresh, and change the estimator only if it succeeds."""

    @functools.wraps(fit)
    def fit_a_draft(self: Any, *args: Any, **kwargs: Any) -> Any:
        draft = copy.copy(self)
        for name in [name for name in vars(draft) if name.endswith("_")]:
            delattr(draft, name)
        result = fit(draft, *args, **kwargs)
        self.__dict__ = vars(draft)
        return self if result is draft else result

    return cast(Method, fit_a_draft)
