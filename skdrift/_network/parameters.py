"""Declare and document each parameter once, on the class that uses it."""

import dataclasses
import functools
import inspect
import re
from typing import Any, TypeVar, dataclass_transform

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

    built.__init__ = __init__
    built._own_doc = inspect.cleandoc(built.__doc__)
    built.__doc__ = _merged_doc(built)
    return cls


def _merged_doc(cls: Any) -> str:
    """The class's own summary and examples, round the sections of all its bases."""
    docs = [vars(base)["_own_doc"] for base in cls.__mro__ if "_own_doc" in vars(base)]
    summary, examples, rest = cls._own_doc.partition("\n\nExamples\n")
    parts = [re.split(r"\n\n(?:Parameters|Attributes)\n", summary)[0]]
    for title in "Parameters", "Attributes":
        pattern = re.compile(SECTION.format(title), re.DOTALL | re.MULTILINE)
        entries = [entry for doc in docs for entry in pattern.findall(doc)]
        parts.append("\n".join([title, "-" * len(title), *entries]))
    return "\n\n".join(parts) + examples + rest
