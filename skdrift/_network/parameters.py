"""Declare and document each parameter once, on the class that uses it."""

import dataclasses
import difflib
import functools
import inspect
import math
import re
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeVar, dataclass_transform

from sklearn.utils import check_scalar

from .._base import Estimator

ROUTES = ("module__", "optimizer__", "callbacks__")
SECTION = r"^{}\n-+\n(.*?)(?=\n\n\w[\w ]*\n-+\n|\Z)"

Class = TypeVar("Class", bound=type)


@dataclass_transform(eq_default=False)
def declared(cls: Class) -> Class:
    """Build ``__init__`` from annotated attributes, the inherited ones included.

    The docstring's Parameters and Attributes sections inherit likewise.
    """
    built: Any = dataclasses.dataclass(eq=False, repr=False, kw_only=True)(cls)
    assign, names = built.__init__, {field.name for field in dataclasses.fields(built)}

    @functools.wraps(assign)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        self._routed = {k: kwargs.pop(k) for k in list(kwargs) if k not in names}
        assign(self, *args, **kwargs)

    built.__init__, built._own_doc = __init__, inspect.cleandoc(built.__doc__)
    docs = [vars(base)["_own_doc"] for base in cls.__mro__ if "_own_doc" in vars(base)]
    summary, examples, rest = built._own_doc.partition("\n\nExamples\n")
    parts = [re.split(r"\n\n(?:Parameters|Attributes)\n", summary)[0]]
    for title in "Parameters", "Attributes":
        pattern = re.compile(SECTION.format(title), re.DOTALL | re.MULTILINE)
        entries = [entry for doc in docs for entry in pattern.findall(doc)]
        parts.append("\n".join([title, "-" * len(title), *entries]))
    built.__doc__ = "\n\n".join(parts) + examples + rest
    return cls


class Routing(Estimator):
    """Takes skorch's ``module__*``, ``optimizer__*`` and ``callbacks__*`` too."""

    _routed: dict[str, Any]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep=False), **self._routed}

    def set_params(self, **params: Any) -> "Routing":
        routed = {k: params.pop(k) for k in list(params) if k.startswith(ROUTES)}
        super().set_params(**params)
        self._routed = {**self._routed, **routed}
        return self

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_routed", ()):
            return self._routed[name]
        return object.__getattribute__(self, name)

    def _routed_to(self, *routes: str) -> dict[str, Any]:
        return {k: v for k, v in self._routed.items() if k.startswith(routes)}

    def _check_names(self) -> None:
        for name in self._routed:
            if not name.startswith(ROUTES):
                known = [*super().get_params(deep=False)]
                known += [
                    route + name.partition("_")[2].lstrip("_") for route in ROUTES
                ]
                raise unknown_name(name, type(self).__name__, known)


def unknown_name(name: str, owner: str, known: Collection[str]) -> ValueError:
    close = difflib.get_close_matches(name, known, n=1)
    cure = f"Did you mean {close[0]!r}?" if close else "Remove it."
    return ValueError(f"{name!r} is not a parameter of {owner}. {cure}")


def check_routed(names: Collection[str], recipe: Any) -> None:
    """Each ``route__name`` must name an argument of the class that it goes to."""
    asked = inspect.signature(recipe).parameters
    if any(p.kind is p.VAR_KEYWORD for p in asked.values()):
        return
    for name in names:
        route, _, argument = name.partition("__")
        if argument not in {*asked, "param_groups"}:
            raise unknown_name(name, name_of(recipe), [f"{route}__{a}" for a in asked])


def name_of(recipe: Any) -> str:
    return getattr(recipe, "__name__", type(recipe).__name__)


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_option(value: Any, name: str, options: Collection[str]) -> None:
    if not (isinstance(value, str) and value in options):
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}, not {value!r}.")


def check_number(
    value: Any, name: str, low: float, high: float | None = None, *, auto: bool = False
) -> None:
    """Between ``low`` and ``high``; whole if ``low`` is an int."""
    if auto and is_auto(value):
        return
    kind = Integral if isinstance(low, int) else Real
    if not isinstance(value, kind) or not math.isfinite(value):
        wanted = "a whole number" if kind is Integral else "a finite number"
        raise ValueError(f"{name} must be {wanted}{auto * ' or auto'}, not {value!r}.")
    check_scalar(value, name, kind, min_val=low, max_val=high)
