"""Open a joblib or pickle file of any format."""

import os
import pickle
import struct
from typing import IO, Any

from joblib.numpy_pickle import NumpyUnpickler
from joblib.numpy_pickle_utils import _validate_fileobject_and_memmap

from . import format_1


def load(path: str | os.PathLike | IO[bytes]) -> Any:
    """Load what ``joblib.dump`` or ``pickle.dump`` saved, with any version of skdrift.

    Older models are brought up to date, wherever they sit in the file. Like any
    pickle, a file can run code as it loads: open only those that you trust.

    Parameters
    ----------
    path : str, path or binary file
        It may be compressed, as by ``joblib.dump(model, path, compress=3)``.

    Examples
    --------
    >>> import io, joblib
    >>> from skdrift.preprocessing import TimeEncoder
    >>> file = io.BytesIO()
    >>> joblib.dump(TimeEncoder("day"), file)
    >>> load(io.BytesIO(file.getvalue()))
    TimeEncoder(time_column='day')
    """
    if isinstance(path, str | os.PathLike):
        with open(path, "rb") as file:
            return load(file)
    try:
        with _validate_fileobject_and_memmap(path, "") as (decompressed, _):
            return _Unpickler("", decompressed, ensure_native_byte_order=True).load()
    except (pickle.UnpicklingError, struct.error, EOFError, LookupError) as error:
        raise ValueError(
            f"{getattr(path, 'name', path)!r} is not a whole joblib or pickle file. "
            "Copy it again or, if skops wrote it, open it with skops.io.load."
        ) from error


class _Unpickler(NumpyUnpickler):
    """joblib's, which also reads plain pickles. It changes nothing global."""

    def find_class(self, module: str, name: str) -> Any:
        renamed = format_1.RENAMED.get(f"{module}:{name}")
        return renamed or super().find_class(module, name)

    def load_build(self) -> None:
        """Give an object its state, which is on top of it in the stack."""
        self.stack[-1] = format_1.upgraded(*self.stack[-2:])
        super().load_build()

    dispatch = NumpyUnpickler.dispatch | {pickle.BUILD[0]: load_build}
