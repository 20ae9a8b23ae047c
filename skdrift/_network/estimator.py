"""What every network estimator does round its own way of training."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from .._base import atomic
from .._checks import check_number
from .._table import (
    TableEncoder,
    TimeAxis,
    check_table,
    check_targets,
    check_weights,
    row_digest,
    take_rows,
)
from .._training import Batch, Net, Rows, forecast, one_thread
from .parameters import declared
from .routing import Routing
from .targets import Target
from .trainer import Trainer


@declared
class NetworkEstimator(Routing):
    """Reads a table, has a subclass train a module F(x, t) on it, and predicts.

    Parameters
    ----------
    time_column : str, int or None, default=None
        The name or position of the time column. None means the frame's only datetime
        column, or its ``DatetimeIndex``.
    max_epochs : int or "auto", default="auto"
        The most passes over the rows. "auto" suits it to the size of the table.
    lr : float or "auto", default="auto"
        The peak learning rate. "auto" suits it to the network.
    batch_size : int or "auto", default="auto"
        "auto" grows with the table, up to 1024.
    optimizer : torch optimizer class, optional
        By default AdamW, with β₂ 0.95 and weight decay 0.1. Set its arguments as
        ``optimizer__weight_decay=0``.
    callbacks : list of skorch callbacks, optional
        Copies of them run during training. Set their arguments as
        ``callbacks__name__argument``.
    device : str or torch.device, default="cpu"
        Passed on to torch for training; CUDA is untested. The fitted module is kept
        on the CPU.
    random_state : int, RandomState or None, default=None
        One seed gives one result on the CPU.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    module_ : torch.nn.Module
        The trained network, in eval mode.
    history_ : list of dict
        For each epoch: its stage, duration and losses, and what callbacks recorded.
    encoder_ : object
        Turns a table into ``x`` and ``t``. Its ``names_`` names the columns of ``x``.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X has column names.
    """

    time_column: str | int | None = None
    max_epochs: int | str = "auto"
    lr: float | str = "auto"
    batch_size: int | str = "auto"
    optimizer: type[torch.optim.Optimizer] | None = None
    callbacks: list | None = None
    device: str | torch.device = "cpu"
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0

    @atomic
    @torch.inference_mode(False)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a table with a time column.

        Parameters
        ----------
        X : pandas or polars frame, or array
            The rows, in any order.
        y : array-like
        sample_weight : array-like of shape (n,), optional
            Rows of weight 0 are ignored.
        """
        self._check_parameters()
        X, y, weight = self._read(X, y, sample_weight, reset=True)
        self.target_, weight = self._fit_target(y, weight)
        if not weight.all():
            kept = np.flatnonzero(weight)
            X, y, weight = take_rows(X, kept), y[kept], weight[kept]
        y, seed = self.target_.encode(y), self._seed()
        self.encoder_ = TableEncoder(
            self.time_column, shared_scale=self._reads_images(), random_state=seed
        )
        x, t = self.encoder_.fit_transform(X, y)
        x = self._fit_features(x, t, y)
        rows = _in_time_order(x, t, y, weight / weight.mean())
        generator = torch.Generator().manual_seed(seed)
        with torch.autocast(torch.device(self.device).type, enabled=False):
            net = self._train(Trainer(self, self.target_, rows, generator))
        self.module_ = net.module_.cpu()
        self.module_.zero_grad()
        self.history_ = [
            {key: value for key, value in epoch.items() if key != "batches"}
            for epoch in net.history
        ]
        return self

    @property
    def time_axis_(self) -> TimeAxis:
        """Maps the time column to ``t``, which spans 0 to 1 over the training rows."""
        return self.encoder_.time_

    def _fit_target(self, y: Any, weight: np.ndarray) -> tuple[Target, np.ndarray]:
        raise NotImplementedError

    def _read_target(self, y: Any) -> np.ndarray:
        raise NotImplementedError

    def _weighted(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return weight

    def _train(self, trainer: Trainer) -> Net:
        raise NotImplementedError

    def _reads_images(self) -> bool:
        return False

    def _is_small(self) -> bool:
        """Whether the module is one of our dense networks."""
        return not self._reads_images()

    def _threads(self) -> AbstractContextManager:
        return one_thread() if self._is_small() else nullcontext()

    def _fit_features(self, x: np.ndarray, t: np.ndarray, y: np.ndarray) -> np.ndarray:
        return x

    def _module_inputs(self, x: np.ndarray, t: np.ndarray) -> tuple[Tensor, Tensor]:
        """The module's arguments for encoded rows, after fit."""
        return torch.from_numpy(x), torch.from_numpy(t)[:, None].float()

    def _encode(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self, "module_")
        return self.encoder_.transform(check_table(self, X, reset=False))

    def _inputs(self, X: Any) -> tuple[Tensor, Tensor]:
        return self._module_inputs(*self._encode(X))

    def _outputs(self, X: Any) -> Tensor:
        inputs = self._inputs(X)
        with self._threads():
            return forecast(self.module_, *inputs).double()

    def _read(
        self, X: Any, y: Any, sample_weight: Any, *, reset: bool
    ) -> tuple[Any, np.ndarray, np.ndarray]:
        X, y = check_table(self, X, reset=reset), self._read_target(y)
        check_targets(y, X.shape[0])
        return X, y, check_weights(sample_weight, len(y))

    def _seed(self) -> int:
        if self.random_state is None:  # Fresh entropy: numpy's own is the caller's.
            return int(np.random.default_rng().integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31))

    def _check_parameters(self) -> None:
        self._check_names()
        check_number(self.max_epochs, "max_epochs", 1, auto=True)
        check_number(self.batch_size, "batch_size", 1, auto=True)
        check_number(self.lr, "lr", 1e-12, auto=True)
        if not (self.optimizer is None or callable(self.optimizer)):
            raise ValueError(
                "optimizer must be a class, such as torch.optim.SGD, not "
                f"{self.optimizer!r}."
            )
        if not (self.callbacks is None or _are_callbacks(self.callbacks)):
            raise ValueError(
                "callbacks must be a list of skorch callbacks, such as "
                f"[EarlyStopping()], not {self.callbacks!r}."
            )
        try:
            torch.empty(0, device=self.device)
        except (AssertionError, RuntimeError, TypeError) as error:
            raise ValueError(
                f"device={self.device!r} is not available ({error}). Use device='cpu'."
            ) from None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags


def _are_callbacks(items: Any) -> bool:
    """Each may be a class or an instance, alone or as ``(name, callback)``."""
    return isinstance(items, list) and all(
        hasattr(item[-1] if isinstance(item, tuple | list) else item, "on_epoch_end")
        for item in items
    )


def _in_time_order(
    x: np.ndarray, t: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> Rows:
    """Ties go by a hash of the row, so that the order of the table does not matter."""
    parts = x, t[:, None], y, weight[:, None]
    table = Batch(*(torch.from_numpy(np.asarray(part, np.float32)) for part in parts))
    digest = row_digest(*(part.numpy() for part in table))
    return Rows(table, torch.from_numpy(np.lexsort((digest, t))))
