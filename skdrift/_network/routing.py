"""Parameters that an estimator passes on, such as ``module__width``."""

import difflib
import inspect
from collections.abc import Collection
from typing import Any

from .._base import Estimator

ROUTES = ("module__", "optimizer__", "callbacks__")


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
                argument = name.partition("_")[2].lstrip("_")  # As in module_width.
                known = [*super().get_params(deep=False)]
                known += [route + argument for route in ROUTES]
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
