"""The GI estimators among scikit-learn's tools."""

import inspect
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdrift import GIClassifier, GIRegressor
from skdrift.model_selection import ForwardSplit

SMALL = {
    "time_column": 0,
    "max_epochs": 4,
    "finetune_epochs": 1,
    "lr": 0.05,
    "drift": "irregular",
    "gi_weight": 1.0,
    "max_delta": 0.1,
    "module__hidden": (16,),
}


@parametrize_with_checks(
    [GIRegressor(**SMALL), GIClassifier(**SMALL)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Minibatches differ.",
        "check_no_attributes_set_in_init": "module__* are attributes, as in skorch.",
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def model(table, quick):
    return GIRegressor(**quick).fit(*table)


def test_a_pipeline_with_a_column_transformer(table, quick):
    columns = ColumnTransformer(
        [
            ("numbers", StandardScaler(), ["a", "b"]),
            ("towns", OneHotEncoder(sparse_output=False), ["town"]),
        ],
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    pipeline = make_pipeline(columns, GIRegressor(time_column="date", **quick))
    assert pipeline.fit(*table).score(*table) > 0.9
    assert pipeline.predict(table[0], return_std=True)[1].shape == (300,)


@pytest.mark.parametrize("remainder", ["drop", "passthrough"])
def test_a_column_transformer_that_loses_the_time_is_named(table, remainder):
    columns = ColumnTransformer([("n", StandardScaler(), ["a"])], remainder=remainder)
    columns.set_output(transform="pandas")
    with pytest.raises(ValueError, match="'date'.*ColumnTransformer"):
        make_pipeline(columns, GIRegressor(time_column="date")).fit(*table)


def test_a_parallel_search_equals_a_serial_one(table, quick):
    search = GridSearchCV(
        Pipeline([("model", GIRegressor(**quick))]),
        {"model__module__hidden": [(1,), (32,)], "model__max_delta": ["30D"]},
        scoring="neg_mean_absolute_error",
        cv=ForwardSplit(2),
        error_score="raise",
    )
    serial = clone(search).fit(*table).cv_results_["mean_test_score"]
    search.set_params(n_jobs=2).fit(*table)
    np.testing.assert_array_equal(search.cv_results_["mean_test_score"], serial)
    assert search.best_params_["model__module__hidden"] == (32,)


def test_clone_keeps_routed_parameters_and_drops_the_fit(model):
    first = clone(model).set_params(module__members=2, optimizer__eps=1e-6)
    second = clone(first).set_params(module__members=3)
    assert not hasattr(first, "module_") and "module__members" not in model.get_params()
    assert second.get_params() == first.get_params() | {"module__members": 3}
    assert "module__members=2" in repr(first)


def test_a_saved_model_predicts_in_a_new_process(table, quick, model, tmp_path):
    X, y = table
    classifier = GIClassifier(**quick).fit(X[:250], y[:250] > 0)
    classifier.adapt(X[250:], y[250:] > 0)
    joblib.dump((model, classifier, X), tmp_path / "saved")
    script = (
        "import joblib; a, b, X = joblib.load('saved', mmap_mode='r');"
        "joblib.dump((a.predict_interval(X), b.predict_proba(X)), 'answers')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    interval, probabilities = joblib.load(tmp_path / "answers")
    np.testing.assert_allclose(interval, model.predict_interval(X), rtol=1e-9)
    np.testing.assert_allclose(probabilities, classifier.predict_proba(X), rtol=1e-9)
    assert (tmp_path / "saved").stat().st_size < 1e6


def test_one_seed_gives_one_result(table, model):
    X, y = table
    np.testing.assert_array_equal(clone(model).fit(X, y).predict(X), model.predict(X))
    other = clone(model).set_params(random_state=1).fit(X, y)
    assert not np.allclose(other.predict(X), model.predict(X))


@pytest.mark.parametrize("columns", [["a", "shop"], ["town", "flag"]], ids=str)
def test_the_order_of_the_rows_does_not_matter(table, model, columns):
    X, y = table[0], np.sign(table[1])
    X = X.assign(shop=[f"shop {i % 100}" for i in range(300)], flag=X["b"] > 0)
    X = X[columns].assign(date=X["date"].dt.floor("50D"))
    order = np.random.default_rng(0).permutation(300)
    shuffled = clone(model).fit(X.iloc[order], y[order]).predict_interval(X)
    expected = clone(model).fit(X, y).predict_interval(X)
    np.testing.assert_allclose(shuffled, expected, atol=1e-4)


@pytest.mark.parametrize("adapted", [False, True])
def test_a_row_does_not_depend_on_the_others(table, model, adapted):
    X, y = table
    X = X.assign(date=X["date"] + pd.Timedelta("200D"))
    if adapted:
        model = clone(model).fit(*table).adapt(X[100:150], y[100:150] + 1)

    def answers(X):
        return np.c_[*model.predict(X, return_std=True), *model.predict_interval(X)]

    rows = [0, 120, 299]
    alone = np.vstack([answers(X.iloc[[row]]) for row in rows])
    np.testing.assert_allclose(alone, answers(X)[rows], rtol=1e-9)


@pytest.mark.parametrize(
    "spell",
    [
        lambda X: X.assign(date=X["date"].dt.strftime("%d %b %Y")),
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X[X.columns[::-1]],
        pl.from_pandas,
    ],
    ids=["text", "arrow", "reordered", "polars"],
)
def test_the_spelling_of_the_table_does_not_matter(table, model, spell):
    np.testing.assert_array_equal(
        model.predict(spell(table[0])), model.predict(table[0])
    )


def test_a_zone_may_change_but_not_come_or_go(table, quick, model):
    X, y = table
    zoned = X.assign(date=X["date"].dt.tz_localize("Asia/Tokyo"))
    local = GIRegressor(**quick).fit(zoned, y)
    elsewhere = zoned.assign(date=zoned["date"].dt.tz_convert("UTC"))
    np.testing.assert_allclose(local.predict(elsewhere), local.predict(zoned))
    for fitted, other in (local, X), (model, zoned):
        with pytest.raises(ValueError, match="zone"):
            fitted.predict(other)


def test_constructors_are_ordinary_and_routed_parameters_are_attributes():
    assert "self.max_epochs = max_epochs" in inspect.getsource(GIClassifier.__init__)
    model = GIRegressor(module__hidden=(8,))
    assert model.module__hidden == (8,)
    model.module__hidden = (9,)
    assert clone(model).get_params()["module__hidden"] == (9,)


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"max_epoch": 3}, "Did you mean 'max_epochs'"),
        ({"module_hidden": (8,)}, "Did you mean 'module__hidden'"),
        ({"module__hiden": (8,)}, "Did you mean 'module__hidden'"),
        ({"optimizer__weight_decy": 0}, "Did you mean 'optimizer__weight_decay'"),
        ({"callbacks__nobody__patience": 1}, "nobody"),
        ({"callbacks": "early"}, "callbacks must be a list"),
        ({"callbacks": [print]}, "callbacks must be a list"),
        ({"optimizer": "sgd"}, "optimizer must be a class"),
        ({"time_column": "Date"}, "'date'"),
        ({"objective": "GI"}, "objective must be one of"),
        ({"loss": "mse"}, "loss must be one of"),
        ({"loss": "quantile", "quantile": 90}, "quantile must lie"),
        ({"history": "yes"}, "history must be"),
        ({"entity_columns": ["shop"]}, "entity_columns has 'shop'"),
        ({"entity_columns": ["date"]}, "the time column"),
        ({"drift": "fast"}, "drift must be one of"),
        ({"gi_weight": -1}, "gi_weight"),
        ({"gi_weight": np.nan}, "gi_weight"),
        ({"max_delta": "soon"}, "max_delta"),
        ({"max_delta": None}, "max_delta"),
        ({"max_delta": -0.1}, "max_delta"),
        ({"finetune_window": "lately"}, "finetune_window"),
        ({"extrapolation": 2}, "extrapolation"),
        ({"seasons": "7D"}, "seasons must be"),
        ({"seasons": ["0D"]}, "seasons must be positive"),
        ({"early_stopping": "no"}, "early_stopping"),
        ({"max_epochs": 2.5}, "max_epochs"),
        ({"batch_size": 0}, "batch_size"),
        ({"lr": 0}, "lr"),
        ({"device": "gpu"}, "device='gpu' is not available"),
        ({"random_state": "one"}, "seed"),
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(table, quick, parameters, message):
    with pytest.raises((TypeError, ValueError), match=message):
        GIRegressor(**quick | parameters).fit(*table)
