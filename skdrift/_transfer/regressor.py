"""LinearizedRegressor."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state

from .._base import atomic
from .._checks import check_number, check_option, is_auto
from .._table.targets import read_quantities
from .factors import Linearization
from .jacobian import Jacobian, check_size
from .linearized import LinearizedEstimator
from .priors import PRIORS
from .solvers import SOLVERS, choose_solver


class LinearizedRegressor(MultiOutputMixin, RegressorMixin, LinearizedEstimator):
    """Adapts a trained network to a few new rows, with error bars.

    It is the Gaussian process y = a·f(x) + b + j(x)ᵀw + g(x) + noise, where f is the
    network, j = ∂f/∂weights, and g has an RBF kernel. The variance of each term is
    chosen by marginal likelihood. Several outputs are adapted one by one. It extends
    Maddox et al., "Fast adaptation with linearized neural networks" (2021).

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
        ``named_parameters()``. By default, all. If it is set, the network runs in its
        own precision, and the frozen layers build no graph.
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

    __module__ = "skdrift"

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
        jacobian = self._start(X, y)
        self.flat_, y = y.ndim == 1, y.reshape(len(y), -1)
        if y.shape[1] != jacobian.n_outputs:
            raise ValueError(
                f"y has {y.shape[1]} column(s), but the model has {jacobian.n_outputs} "
                "output(s). Give one column for each output."
            )
        ((_, f),) = self._batches(X, jacobian, len(y))
        self.priors_, self.posteriors_ = [], []
        for j, column in enumerate(self._by_output(jacobian)):
            prior = PRIORS[self.prior].fit(column, f[:, j], y[:, j], noise)
            features = prior.features(column, f[:, j])
            auto = is_auto(self.solver)
            self.solver_ = choose_solver(features) if auto else self.solver
            solve, residual = SOLVERS[self.solver_], y[:, j] - prior.mean(f[:, j])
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
        jacobian = self._jacobian(X)
        size = jacobian.n_inputs if return_cov else jacobian.batch_size
        if return_cov:
            check_size(size, len(jacobian), "Use return_std, or fewer rows.")
        means: list[list[np.ndarray]] = [[] for _ in self.priors_]
        spreads: list[list[np.ndarray]] = [[] for _ in self.priors_]
        for batch, f in self._batches(X, jacobian, size):
            for j, column in enumerate(self._by_output(batch)):
                prior, posterior = self.priors_[j], self.posteriors_[j]
                features = prior.features(column, f[:, j])
                means[j].append(prior.mean(f[:, j]) + features.dot(posterior.mean))
                if return_std or return_cov:
                    cov = posterior.covariance(features, return_cov)
                    cov += prior.remainder(features, return_cov)
                    spreads[j].append(
                        cov if return_cov else cov.clip(prior.noise) ** 0.5
                    )
        mean = self._joined(means)
        return (mean, self._joined(spreads)) if return_std or return_cov else mean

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

    def _by_output(self, jacobian: Jacobian) -> Iterator[Jacobian]:
        """Each output's rows of the Jacobian, from one pass if it fits the cache."""
        if jacobian.n_outputs == 1:
            yield jacobian
            return
        for j in range(jacobian.n_outputs):

            def read(rows: np.ndarray, j: int = j) -> Linearization:
                return jacobian.at(rows).for_output(j)

            network = self.network_.for_output(j)
            yield Jacobian(
                network, jacobian.inputs, read if jacobian.is_cached else None
            )

    def _joined(self, by_output: list[list[np.ndarray]]) -> np.ndarray:
        columns = [np.concatenate(batches) for batches in by_output]
        return columns[0] if self.flat_ else np.stack(columns, axis=-1)
