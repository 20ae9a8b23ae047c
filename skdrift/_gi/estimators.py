"""GIRegressor and GIClassifier."""

from typing import Any, Self

import numpy as np
import torch

from .._checks import check_share
from .._neural import Classification, Data, NetworkEstimator, Regression, fitted
from .._training import TrainingSettings
from .fit import fit_model
from .model import Model
from .settings import Settings


class GIEstimator(NetworkEstimator):
    """What the regressor and the classifier share."""

    drift_ = fitted("hyperparameters.drift")
    extrapolation_ = fitted("hyperparameters.extrapolation")
    gi_weight_ = fitted("hyperparameters.gi_weight")
    max_delta_ = fitted("hyperparameters.max_delta")
    seasons_ = fitted("encoder.durations")
    entity_columns_ = fitted("encoder.entity_columns")

    def adapt(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from newly labelled rows, without training again.

        It updates each series' history, and a correction that all rows share. Late
        rows, older than those of an earlier call, count for less the older they are.

        Parameters
        ----------
        X : pandas or polars frame, or array
            The rows, in any order. Give each row once.
        y : array-like
        sample_weight : array-like of shape (n,), optional
            On the same scale as the weights of ``fit``.
        """
        return self._adapt(X, y, sample_weight)

    def _fit_state(self, data: Data, training: TrainingSettings, seed: int) -> Model:
        return fit_model(Settings.of(self), data, data.trainer(training, seed), seed)


class GIRegressor(Regression, GIEstimator):
    """Learns how a relation drifts, and predicts numbers ahead of its training data.

    It trains a network with the gradient interpolation (GI) loss of Nasery et al.,
    "Training for the Future" (NeurIPS 2021).

    Parameters
    ----------
    module : torch module class or instance, optional
        A network with ``forward(x, t)``; by default :class:`~skdrift.nn.TimeMLP`. An
        instance is copied. A class is given ``n_features`` and ``n_outputs`` if it
        takes them, and any ``module__*`` parameters.
    time_column : str, int or None, default=None
        The name or position of the time column. None means the frame's only datetime
        column, or its ``DatetimeIndex``.
    loss : str, default="squared_error"
        Or ``"absolute_error"``, ``"huber"``, ``"quantile"``, ``"poisson"``, ``"gamma"``
        or ``"tweedie"``. Huber's loss turns from squared to absolute at one standard
        deviation of y. The last three have a log link, and Tweedie's power is 1.5.
    quantile : float, default=0.5
        The quantile to predict, with ``loss="quantile"``.
    history : bool or "auto", default="auto"
        Give each row decayed means of its series' earlier labels. "auto" does so for
        the default network, if the table has several series.
    entity_columns : "auto" or list, default="auto"
        The names or positions of the columns that name a series.
    objective : {"gi", "erm", "grad_reg", "time_perturb"}, default="gi"
        What fine-tuning minimises: the GI loss, or one of its ablations.
    gi_weight : float or "auto", default="auto"
        λ, the weight of the GI term, or of Grad-Reg's penalty.
    max_delta : float, duration or "auto", default="auto"
        Δ, how far GI looks along time: a fraction of the training span, or a duration
        such as ``"90D"``.
    delta_steps : int, default=0
        Steps of ascent towards the worst δ. With 0, δ is random.
    delta_lr : float, default=0.05
        The rate of that ascent.
    shared_delta : bool, default=False
        Use one δ for each batch, not one for each row.
    drift : {"auto", "irregular", "smooth"}, default="auto"
        The form of the built-in networks, and how any module is trained. "irregular"
        embeds each column finely and lets time wiggle; "smooth" moves the inputs along
        a learned flow.
    extrapolation : float or "auto", default="auto"
        How far to trust a trend: 0 holds time still after the last training row, and
        1 lets it run. With "auto" the level's trend goes on as far as its evidence
        supports, and a holdout decides for the network. Seasons always go on.
    seasons : "auto" or list, default="auto"
        Periods whose sine and cosine join the features: durations, or numbers in a
        numeric time column's unit. "auto" takes them from the calendar and the data,
        for the default network only, along with special days.
    early_stopping : bool, default=True
        Hold short blocks of time out of pre-training, and keep the weights that do
        best on them. Not for smooth drift, nor with ``incremental``.
    incremental : bool, default=False
        Pre-train on one period after another, as the paper's IncFinetune-Time does.
    finetune_epochs : int or "auto", default="auto"
        Passes over the newest rows with the objective. "auto" is 0 if ``incremental``.
        Unless it is 0, the level of the network's residuals is then fitted too.
    finetune_window : float, duration or "auto", default="auto"
        How far back those rows go: a fraction of the training span, or a duration.
        "auto" is half the span, or all of it for smooth drift.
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
    **routed
        ``module__*``, ``optimizer__*`` and ``callbacks__*``, as in skorch.

    Attributes
    ----------
    entity_columns_ : list
        The columns whose series have a history.
    drift_ : str
    extrapolation_ : float
        That of the network.
    gi_weight_ : float
    max_delta_ : float
        As a fraction of the training span.
    seasons_ : list
        The periods, as ``Timedelta`` or in a numeric time column's unit.
    module_ : torch.nn.Module
        The trained network, in eval mode.
    history_ : list of dict
        For each epoch: its stage, duration and losses, and what callbacks recorded.
    encoder_ : object
        Turns a table into ``x`` and ``t``. Its ``names_`` names every column of ``x``.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X has column names.

    Examples
    --------
    >>> from skdrift.datasets import make_drifting_trend
    >>> X, y = make_drifting_trend(random_state=0)
    >>> past = X["time"] < 9
    >>> model = GIRegressor(time_column="time", random_state=0).fit(X[past], y[past])
    >>> model.score(X[~past], y[~past]) > 0.95
    True
    """

    __module__ = "skdrift"

    def __init__(
        self,
        module: Any = None,
        *,
        time_column: str | int | None = None,
        loss: str = "squared_error",
        quantile: float = 0.5,
        history: bool | str = "auto",
        entity_columns: Any = "auto",
        objective: str = "gi",
        gi_weight: float | str = "auto",
        max_delta: Any = "auto",
        delta_steps: int = 0,
        delta_lr: float = 0.05,
        shared_delta: bool = False,
        drift: str = "auto",
        extrapolation: float | str = "auto",
        seasons: Any = "auto",
        early_stopping: bool = True,
        incremental: bool = False,
        finetune_epochs: int | str = "auto",
        finetune_window: Any = "auto",
        max_epochs: int | str = "auto",
        lr: float | str = "auto",
        batch_size: int | str = "auto",
        optimizer: type[torch.optim.Optimizer] | None = None,
        callbacks: list | None = None,
        device: str | torch.device = "cpu",
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        **routed: Any,
    ) -> None:
        self.module = module
        self.time_column = time_column
        self.loss = loss
        self.quantile = quantile
        self.history = history
        self.entity_columns = entity_columns
        self.objective = objective
        self.gi_weight = gi_weight
        self.max_delta = max_delta
        self.delta_steps = delta_steps
        self.delta_lr = delta_lr
        self.shared_delta = shared_delta
        self.drift = drift
        self.extrapolation = extrapolation
        self.seasons = seasons
        self.early_stopping = early_stopping
        self.incremental = incremental
        self.finetune_epochs = finetune_epochs
        self.finetune_window = finetune_window
        self.max_epochs = max_epochs
        self.lr = lr
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose
        self._route(routed)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict each row's target at its own time.

        Parameters
        ----------
        X : pandas or polars frame, or array
        return_std : bool, default=False
            Also return the standard deviation of each prediction's error.
        """
        if not return_std:
            return super().predict(X)
        state = self._state
        return state.mean_and_std(self._table(X))

    def predict_interval(
        self, X: Any, coverage: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper bounds that should hold a share of the targets.

        They follow each row's noise, and widen with the time since the last label.

        Parameters
        ----------
        X : pandas or polars frame, or array
        coverage : float, default=0.9
            The share, between 0 and 1.
        """
        check_share(coverage, "coverage")
        return self._state.interval(self._table(X), coverage)


class GIClassifier(Classification, GIEstimator):
    """Learns how a boundary drifts, and predicts classes ahead of its training data.

    Its other parameters and attributes are those of :class:`GIRegressor`.

    Parameters
    ----------
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weight of each class's rows.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of ``predict_proba``.

    Examples
    --------
    >>> from skdrift.datasets import make_rotating_moons
    >>> X, y = make_rotating_moons(random_state=0)
    >>> past = X["time"] <= 8
    >>> model = GIClassifier(time_column="time", random_state=0).fit(X[past], y[past])
    >>> model.score(X[~past], y[~past]) > 0.95
    True
    """

    __module__ = "skdrift"

    def __init__(
        self,
        module: Any = None,
        *,
        time_column: str | int | None = None,
        class_weight: dict | str | None = None,
        history: bool | str = "auto",
        entity_columns: Any = "auto",
        objective: str = "gi",
        gi_weight: float | str = "auto",
        max_delta: Any = "auto",
        delta_steps: int = 0,
        delta_lr: float = 0.05,
        shared_delta: bool = False,
        drift: str = "auto",
        extrapolation: float | str = "auto",
        seasons: Any = "auto",
        early_stopping: bool = True,
        incremental: bool = False,
        finetune_epochs: int | str = "auto",
        finetune_window: Any = "auto",
        max_epochs: int | str = "auto",
        lr: float | str = "auto",
        batch_size: int | str = "auto",
        optimizer: type[torch.optim.Optimizer] | None = None,
        callbacks: list | None = None,
        device: str | torch.device = "cpu",
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        **routed: Any,
    ) -> None:
        self.module = module
        self.time_column = time_column
        self.class_weight = class_weight
        self.history = history
        self.entity_columns = entity_columns
        self.objective = objective
        self.gi_weight = gi_weight
        self.max_delta = max_delta
        self.delta_steps = delta_steps
        self.delta_lr = delta_lr
        self.shared_delta = shared_delta
        self.drift = drift
        self.extrapolation = extrapolation
        self.seasons = seasons
        self.early_stopping = early_stopping
        self.incremental = incremental
        self.finetune_epochs = finetune_epochs
        self.finetune_window = finetune_window
        self.max_epochs = max_epochs
        self.lr = lr
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose
        self._route(routed)
