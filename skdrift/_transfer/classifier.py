"""LinearizedClassifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import optimize
from sklearn.base import ClassifierMixin

from .._base import atomic
from .._checks import check_number, is_auto
from .._table.targets import read_labels
from .gaussian import Gaussian, class_probabilities, laplace, whitener
from .jacobian import Jacobian, check_size, sample
from .linearized import LinearizedEstimator

MAX_ANCHOR_LOGITS = 2_000  # their gradients span the change of weights
MAX_EVIDENCE_LOGITS = 500  # they choose the variance
MEDIAN_VARIANCE, LOG_STD = 4.0, 2.0  # of the log-normal prior on `variance`


@dataclass(frozen=True)
class LogitPrior:
    """Independent normal priors on a - 1, b and w."""

    variance: float  # of j(x)ᵀw on a typical row
    gain_std: float = 0.2
    level_std: float = 0.5

    def features(self, logits: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """What a - 1, b and w multiply, scaled so that they are standard normal."""
        n, k = logits.shape
        if k > 1:  # a level shared by all classes means nothing
            logits = logits - logits.mean(axis=1, keepdims=True)
        gain = self.gain_std * logits[..., None]
        level = np.tile(self.level_std * np.eye(k), (n, 1, 1))
        return np.concatenate([gain, level, np.sqrt(self.variance) * basis], axis=2)

    def condition(
        self, logits: np.ndarray, basis: np.ndarray, labels: np.ndarray
    ) -> tuple[Gaussian, float]:
        """Laplace's approximation of the posterior, and of the log evidence."""
        features = self.features(logits, basis)
        return laplace(Gaussian.isotropic(features.shape[2]), features, logits, labels)


class LinearizedClassifier(ClassifierMixin, LinearizedEstimator):
    """Adapts a trained classifier to a few new rows, which may lack some classes.

    The logits become a·f(x) + b + j(x)ᵀw, where f is the network and j = ∂f/∂weights.
    ``fit`` finds the most probable a, b and w, and the probabilities average over
    Laplace's approximation round them: the linearized Laplace method of Immer, Korzepa
    and Bauer, "Improving predictions of Bayesian neural nets via local linearization"
    (2021).

    Parameters
    ----------
    model : torch.nn.Module, fitted skorch net or fitted GI estimator
        The trained network. It returns a logit or a probability for each class, or a
        single one for two classes, as a tensor or under "logits" in a mapping. ``fit``
        copies it, and ``clone`` keeps it trained.
    variance : float or "auto", default="auto"
        The prior variance of j(x)ᵀw on a typical row: how far a logit may move.
        "auto" chooses it by marginal likelihood.
    parameters : str or list of str, optional
        The parameters or submodules that may change, named as in
        ``named_parameters()``. By default, all. If it is set, the network runs in its
        own precision, and the frozen layers build no graph.
    classes : array-like, optional
        The labels, in the order of the model's outputs. By default the model's
        ``classes_``, or else 0, 1, ..., or else the sorted labels of y.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted, in the order of the columns of ``predict_proba``.
    variance_ : float
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X has column names.

    Examples
    --------
    >>> from torch import nn
    >>> net = nn.Linear(1, 1, bias=False)
    >>> _ = nn.init.ones_(net.weight)
    >>> X, y = [[-2], [-1], [1], [2]], ["cold", "cold", "warm", "warm"]
    >>> LinearizedClassifier(net).fit(X, y).predict([[3]]).tolist()
    ['warm']
    """

    __module__ = "skdrift"

    def __init__(
        self,
        model: Any,
        *,
        variance: float | str = "auto",
        parameters: str | Sequence[str] | None = None,
        classes: Any = None,
    ) -> None:
        self.model = model
        self.variance = variance
        self.parameters = parameters
        self.classes = classes

    @atomic
    def fit(self, X: Any, y: Any) -> Self:
        """Adapt to new rows.

        Parameters
        ----------
        X : array or frame
            Rows such as the model takes.
        y : array-like of shape (n,)
        """
        check_number(self.variance, "variance", 1e-12, auto=True)
        y = read_labels(y)
        jacobian = self._start(X, y)
        k = jacobian.n_outputs
        if self.source_.estimator is None:
            self.network_.find_link(jacobian.inputs)
        labels = self._fit_classes(y, max(k, 2))

        # The mode of w lies in the span of the rows' gradients: work in a basis of it.
        anchors = jacobian.subsample(max(1, MAX_ANCHOR_LOGITS // k))
        check_size(4 * len(jacobian), len(anchors), "Adapt to fewer rows.")
        ((_, logits),) = self._batches(X, jacobian, len(y))
        kernel = anchors.diagonal().mean(axis=0)
        shared = kernel.mean() if k > 1 else 0  # moving all logits alike has no effect
        self.anchors_ = anchors.save()
        self.kernel_scale_ = kernel.trace() / k - shared or 1.0
        self.whitener_ = whitener(anchors.gram()) / np.sqrt(self.kernel_scale_)
        basis = self._basis(jacobian, anchors)
        if is_auto(self.variance):
            few = sample(len(y), max(1, MAX_EVIDENCE_LOGITS // k))
            self.variance_ = _choose_variance(logits[few], basis[few], labels[few])
        else:
            self.variance_ = float(self.variance)
        self.prior_ = LogitPrior(self.variance_)
        self.posterior_, _ = self.prior_.condition(logits, basis, labels)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, for each row."""
        jacobian, anchors = self._jacobian(X), Jacobian.restore(self.anchors_)
        probabilities = []
        for batch, logits in self._batches(X, jacobian, jacobian.batch_size):
            basis = self._basis(batch, anchors)
            features = self.prior_.features(logits, basis)
            spread = self.posterior_.spread(features)
            # Outside the anchors' span, w keeps its prior.
            outside = batch.diagonal() / self.kernel_scale_ - basis @ basis.mT
            covariance = spread @ spread.mT + self.prior_.variance * outside
            mean = logits + features @ self.posterior_.mean
            probabilities.append(class_probabilities(mean, covariance))
        return np.vstack(probabilities)[:, self.order_]

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def _basis(self, jacobian: Jacobian, anchors: Jacobian) -> np.ndarray:
        """Gradients in an orthonormal basis of the anchors' gradients, (n, k, d)."""
        basis = jacobian.gram(anchors) @ self.whitener_
        return basis.reshape(jacobian.n_inputs, jacobian.n_outputs, basis.shape[1])

    def _fit_classes(self, y: np.ndarray, count: int) -> np.ndarray:
        """Name the model's ``count`` classes, and return each row's class number."""
        named = self.source_.classes if self.classes is None else self.classes
        if self.classes is None and (named is None or len(named) != count):
            numbered = y.dtype.kind in "biuf" and np.isin(y, range(count)).all()
            named = np.arange(count).astype(y.dtype) if numbered else np.unique(y)
        named = np.asarray(named)
        self.classes_, self.order_ = np.unique(named, return_index=True)
        if not len(named) == len(self.classes_) == count:
            raise ValueError(
                f"The model has {count} classes, but the labels are {named}. Name each "
                "class once with `classes`, in the order of the model's outputs."
            )
        if not (matches := y[:, None] == named).any(axis=1).all():
            raise ValueError(
                f"y holds {y[~matches.any(axis=1)].tolist()[0]!r}, which is not among "
                f"the classes {named}. Drop those rows, or set `classes`."
            )
        return matches.argmax(axis=1)


def _choose_variance(
    logits: np.ndarray, basis: np.ndarray, labels: np.ndarray
) -> float:
    """The most probable variance, by Laplace's approximation of the evidence."""
    n, k, d = basis.shape
    if d > n * k:  # the same kernel, from fewer columns
        basis = np.linalg.qr(basis.reshape(-1, d).T).R.T.reshape(n, k, -1)

    def loss(z: float) -> float:
        variance = MEDIAN_VARIANCE * np.exp(LOG_STD * z)
        return z**2 / 2 - LogitPrior(variance).condition(logits, basis, labels)[1]

    best = optimize.minimize_scalar(loss, bounds=(-4, 4), options={"xatol": 0.1})
    return float(MEDIAN_VARIANCE * np.exp(LOG_STD * best.x))
