import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

from skdrift import datasets


@pytest.mark.parametrize("name", sorted({*datasets.__all__} - {"make_store_sales"}))
def test_generators_are_seeded_sorted_and_leave_numpy_alone(name):
    make = getattr(datasets, name)
    X, y = make(101, random_state=0)
    again, y_again = make(101, random_state=0)
    assert X.equals(again) and np.array_equal(y, y_again)
    assert len(X) == len(y) == 101 and X["time"].is_monotonic_increasing

    before = np.random.get_state()  # noqa: NPY002
    assert not X.equals(make(101)[0])
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002
    with pytest.raises(ValueError, match="n_samples"):
        make(0)


def test_store_sales_are_a_seeded_panel():
    X, y = datasets.make_store_sales(2, 3, 10, random_state=0)
    assert X.groupby(["store", "item"])["time"].nunique().tolist() == 6 * [10]
    assert np.array_equal(y, datasets.make_store_sales(2, 3, 10, random_state=0)[1])
    with pytest.raises(ValueError, match="n_days"):
        datasets.make_store_sales(n_days=0)


def test_moons_turn_18_degrees_a_period():
    X, y = datasets.make_rotating_moons(noise=0, random_state=0)
    assert (X["time"].value_counts().sort_index() == [200] * 11).all()
    upper = X[y == 0]
    back = (upper["x0"] + 1j * upper["x1"]) * np.exp(-0.1j * np.pi * upper["time"])
    np.testing.assert_allclose(abs(back), 1)
    assert back.to_numpy().imag.min() > -1e-9


def test_digits_turn_anticlockwise_and_are_not_reused():
    X, _ = datasets.make_rotating_digits(70, n_periods=7, random_state=0)
    quarter_turn = X[X["time"] == 6].drop(columns="time").to_numpy().reshape(-1, 8, 8)
    upright = np.rot90(quarter_turn, -1, (1, 2)).reshape(-1, 1, 64)
    assert abs(upright - load_digits().data / 16).max(2).min(1).max() < 1e-9
    with pytest.raises(ValueError, match="n_samples"):
        datasets.make_rotating_digits(2000)


@pytest.mark.parametrize(
    ("name", "options", "reference"),
    [
        ("make_rotating_moons", {"continuous": True}, 0.167),
        ("make_rotating_hyperplane", {}, 0.243),
        ("make_drifting_trend", {}, 0.92),
        ("make_drifting_season", {}, 1.72),
    ],
)
def test_trees_find_the_future_as_hard_as_expected(name, options, reference):
    errors = []
    for seed in range(5):  # the test window is small, so one draw is noisy
        X, y = getattr(datasets, name)(3000, random_state=seed, **options)
        past, future = X["time"] < 9, X["time"].between(9.5, 10.5)
        trees = (
            HistGradientBoostingRegressor()
            if y.dtype == float
            else HistGradientBoostingClassifier()
        )
        predicted = trees.fit(X[past], y[past]).predict(X[future])
        errors.append(abs(predicted - y[future]).mean())
    assert np.mean(errors) == pytest.approx(reference, rel=0.3)
