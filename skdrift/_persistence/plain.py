"""An estimator's state as builtins and arrays, and back.

Each object of a class in ``names`` becomes a dict of its attributes, tagged with the
name. Whatever else the state holds, such as a user's estimator, stays as it is.
"""

from collections.abc import Callable
from dataclasses import is_dataclass
from importlib import import_module
from typing import Any

import numpy as np

from .names import STATE, TAG, class_of, name_of

Convert = Callable[[Any], Any]


def to_plain(state: Any) -> Any:
    return _walker(_flatten)(state)


def from_plain(plain: Any) -> Any:
    return _walker(_rebuild)(plain)


def _walker(step: Callable[[Any, Convert], Any]) -> Convert:
    """Apply a step to each object once, so that what was shared stays shared."""
    done: dict[int, tuple[Any, Any]] = {}  # Holding an object keeps its id its own.

    def convert(value: Any) -> Any:
        if type(value) in (str, int, float, bool, type(None)):
            return value
        if id(value) not in done:
            done[id(value)] = value, step(value, convert)
        return done[id(value)][1]

    return convert


def _flatten(value: Any, convert: Convert) -> Any:
    if (name := name_of(value)) in STATE:
        fields = value._asdict() if hasattr(value, "_asdict") else vars(value)
        if is_dataclass(value):  # Without what it has cached.
            fields = {key: fields[key] for key in value.__dataclass_fields__}
        return {TAG: name, **_items(fields, convert)}
    if any(base.__module__.startswith("torch") for base in type(value).__mro__):
        return _modules().flatten(value, convert)
    return _items(value, convert)


def _rebuild(value: Any, convert: Convert) -> Any:
    if not (type(value) is dict and TAG in value):
        return _items(value, convert)
    fields = _items(value, convert)
    if (name := fields.pop(TAG)) not in STATE:
        return _modules().rebuild(name, fields)
    if issubclass(cls := class_of(name), tuple):
        return cls(**fields)
    built = object.__new__(cls)
    vars(built).update(fields)
    return built


def _items(value: Any, convert: Convert) -> Any:
    """A builtin container with its items converted."""
    if type(value) is dict:
        return {key: convert(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(convert, value))
    return np.asarray(value) if isinstance(value, np.memmap) else value


def _modules() -> Any:
    """Imported on first use: the wrappers and the encoders do not need torch."""
    return import_module(".modules", __package__)
