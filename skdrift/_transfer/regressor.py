"""LinearizedRegressor."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state

from .._base import atomic
from .._checks import check_number, check_option, is_auto
from .._table.targets import read_quantities
from .jacobian import Jacobian, check_size
from .linearized import LinearizedEstimator
from .network import Inputs, Network
from .priors import PRIORS
from .solvers import SOLVERS, choose_solver


class LinearizedRegressor(MultiOutputMixin, RegressorMixin, LinearizedEstimator):
    """Adapts a trained network to a few new rows, with error bars.

    It is the Gaussian process y = a·f(x) + b + j(x)ᵀw + g(x) + noise, where f is the
    network, j = ∂f/∂weights, and g has an RBF kernel. The variance of each term is
    chosen by marginal likelihood. Several outputs are adapted one by one.

    Parameters
    ----------
    model : torch.nn.Module, fitted skorch net or fitted GI estimator
        The trained network. ``fit`` copies it, and ``clone`` keeps it trained.
    prior : {"adaptive", "plain"}, default="adaptive"
        "plain" is y = j(x)ᵀw + noise, with w standard normal and nothing fitted.
    noise : float or "auto", default="auto"
        The variance of the noise, in the units of y squared. "auto" fits it, or with
        the plain prior takes 0.01.
    parameters : str or list of str, optional
        The parameters or submodules that may change, named as in
        ``named_parameters()``. By default, all.
    solver : {"auto", "function", "weight", "iterative"}, default="auto"
        "auto" solves for the rows or for the weights, whichever are fewer, and by
        conjugate gradients if both number over 8,000.

    Attributes
    ----------
    noise_ : ndarray of shape (n_outputs,)
        The variance of the noise.
    solver_ : str
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X has column names.

    Examples
    --------
    >>> from torch import nn
    >>> net = nn.Linear(1, 1)
    >>> _ = nn.init.ones_(net.weight)
    >>> X, y = [[0], [1], [2], [3], [4]], [100, 130, 160, 190, 220]
    >>> LinearizedRegressor(net).fit(X, y).predict([[5]]).round()
    array([250.])
    """

    def __init__(
        self,
        model: Any,
        *,
        prior: str = "adaptive",
        noise: float | str = "auto",
        parameters: str | Sequence[str] | None = None,
        solver: str = "auto",
    ) -> None:
        self.model = model
        self.prior = prior
        self.noise = noise
        self.parameters = parameters
        self.solver = solver

    @atomic
    def fit(self, X: Any, y: Any) -> Self:
        """Adapt to new rows.

        Parameters
        ----------
        X : array or frame
            Rows such as the model takes.
        y : array-like of shape (n,) or (n, n_outputs)
            In any units.
        """
        check_option(self.prior, "prior", PRIORS)
        check_option(self.solver, "solver", ["auto", *SOLVERS])
        check_number(self.noise, "noise", 1e-300, auto=True)
        noise = None if is_auto(self.noise) else float(self.noise)
        y = read_quantities(y)
        inputs = self._start(X, y)
        self.network_ = Network(self.source_.module, self.parameters)
        by_output = self._rows(X, inputs)
        self.flat_, y = y.ndim == 1, y.reshape(len(y), -1)
        if y.shape[1] != len(by_output):
            raise ValueError(
                f"y has {y.shape[1]} column(s), but the model has {len(by_output)} "
                "output(s). Give one column for each output."
            )
        self.priors_, self.posteriors_ = [], []
        for output, (rows, target) in enumerate(zip(by_output, y.T, strict=True)):
            network = Network(self.source_.module, self.parameters, output)
            prior = PRIORS[self.prior](network, rows, target, noise)
            features = Jacobian(prior, rows)
            auto = is_auto(self.solver)
            self.solver_ = choose_solver(features) if auto else self.solver
            solve, residual = SOLVERS[self.solver_], target - prior(rows)[:, 0]
            self.priors_.append(prior)
            self.posteriors_.append(solve(features, residual, prior.noise))
        self.noise_ = np.array([prior.noise for prior in self.priors_])
        return self

    def predict(
        self, X: Any, return_std: bool = False, return_cov: bool = False
    ) -> Any:
        """Predict the mean, and on request the uncertainty of y, noise included.

        Parameters
        ----------
        X : array or frame
        return_std, return_cov : bool, default=False
            At most one of them.

        Returns
        -------
        mean : ndarray of shape (n,) or (n, n_outputs)
        std : ndarray of shape (n,) or (n, n_outputs)
            Only with ``return_std``.
        cov : ndarray of shape (n, n) or (n, n, n_outputs)
            Only with ``return_cov``.
        """
        if return_std and return_cov:
            raise ValueError("Ask for at most one of return_std and return_cov.")
        inputs = self._read(X)
        if return_cov:
            n, cure = len(inputs[0]), "Use return_std, or fewer rows."
            check_size(n, n * len(self.priors_), cure)
        means, spreads = [], []
        outputs = self._rows(X, inputs), self.priors_, self.posteriors_
        for rows, prior, posterior in zip(*outputs, strict=True):
            features = Jacobian(prior, rows)
            means.append(prior(rows)[:, 0] + features.dot(posterior.mean))
            if return_cov:
                spread = posterior.covariance(features, True)
                spreads.append(spread + prior.remainder(rows, True))
            elif return_std:
                rest = [prior.remainder(p.inputs, False) for p in features.split()]
                spread = posterior.covariance(features, False) + np.concatenate(rest)
                spreads.append(np.sqrt(np.maximum(spread, prior.noise)))
        mean = self._shaped(means)
        return (mean, self._shaped(spreads)) if spreads else mean

    def sample_y(
        self,
        X: Any,
        n_samples: int = 1,
        random_state: int | np.random.RandomState | None = 0,
    ) -> np.ndarray:
        """Draw targets, as (n, n_samples) or (n, n_outputs, n_samples)."""
        check_number(n_samples, "n_samples", 1)
        mean, cov = self.predict(X, return_cov=True)
        n, fresh = len(mean), random_state is None  # numpy's own is the caller's
        random = np.random.RandomState() if fresh else check_random_state(random_state)
        values, vectors = np.linalg.eigh(np.moveaxis(cov.reshape(n, n, -1), -1, 0))
        roots = vectors * np.sqrt(values.clip(0))[:, None]
        draws = roots @ random.standard_normal((len(roots), n, n_samples))
        return mean[..., None] + draws.swapaxes(0, 1).reshape(*mean.shape, n_samples)

    def _rows(self, X: Any, inputs: Inputs) -> list[Inputs]:
        """For each output: the module's arguments, then the source's prediction."""
        f = self.source_.outputs(X, Jacobian(self.network_, inputs))
        return [(*inputs, column[:, None]) for column in f.T]

    def _shaped(self, by_output: list[np.ndarray]) -> np.ndarray:
        return by_output[0] if self.flat_ else np.stack(by_output, axis=-1)
