"""What every skdrift estimator promises: whole fits, and files that keep loading."""

import copy
import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sklearn.base import BaseEstimator

FORMAT_VERSION = 1

ADAPTING = threading.Lock()  # Updates from several threads take turns.

Method = TypeVar("Method", bound=Callable[..., Any])


def check_format(version: int) -> int:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, but this skdrift reads formats "
            f"up to {FORMAT_VERSION}. Upgrade skdrift."
        )
    return version


class Stamp(int):
    """A version that is checked as it loads, before any class that may be unknown."""

    def __reduce__(self) -> tuple:
        return check_format, (int(self),)


class Versioned:
    """Stamps pickles with the format version, and refuses those of a newer one."""

    def __getstate__(self) -> dict[str, Any]:
        return {"_format": Stamp(FORMAT_VERSION), **cast(dict, super().__getstate__())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        check_format(state.pop("_format"))
        getattr(super(), "__setstate__", vars(self).update)(state)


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
