"""Saved models are plain data, and those of each release go on predicting the same.

``saved/recipes.py`` makes the files.
"""

import copy
import doctest
import functools
import io
import json
import pickle
import pkgutil
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
from sklearn.base import clone, is_classifier
from torch import nn
from torch.nn.utils import parametrizations, parametrize

import skdrift
from skdrift import GIRegressor, JacobianKernel, LinearizedRegressor, _base
from skdrift._persistence import names
from skdrift.nn import TimeMLP, _baselines, _images, _inputs, _mlp

FOLDER = Path(__file__).parent / "saved"
sys.path.insert(0, str(FOLDER))  # The files name the modules that it defines.
import recipes  # noqa: E402
from recipes import answers, rows  # noqa: E402

FILES = sorted(FOLDER.glob("format_*/**/*.joblib"))
if int(pd.__version__.split(".")[0]) < 3:  # It cannot read the frames of pandas 3.
    FILES = [file for file in FILES if file.stem != "BacktestResult"]
OLD = {file.stem: file for file in FILES if "format_1" in file.parts}
PRESENT = FOLDER / f"format_{_base.FORMAT_VERSION}"
PACKAGES = [skdrift] + [
    import_module(f"skdrift.{found.name}")
    for found in pkgutil.iter_modules(skdrift.__path__)
    if not found.name.startswith("_") and found.name != "plotting"
]
PUBLIC = {
    f"{package.__name__}.{name}": value
    for package in PACKAGES
    for name in getattr(package, "__all__", vars(package))
    if isinstance(value := getattr(package, name), type)
    and value.__module__.startswith(package.__name__)
}

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)
fitted = functools.cache(recipes.fitted)  # Tests must not change these.


def check_answers(file, model):
    """The oldest files have answers for the first rows and columns only."""
    expected = json.loads((file.parent / "answers.json").read_text())[file.stem]
    actual = answers(file.stem, model)[tuple(map(slice, np.shape(expected)))]
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def reloaded(model):
    """A copy through pickle, and the full name of each global that it needed."""
    named = set()

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    return Unpickler(io.BytesIO(pickle.dumps(model))).load(), named


def check_plain(kind, model):
    twin, named = reloaded(model)
    np.testing.assert_array_equal(answers(kind, twin), answers(kind, model))
    others = {name for name in named - PUBLIC.keys() if not name.startswith("numpy")}
    if "subclass" not in kind:
        private = {name for name in others if name.startswith("skdrift")}
        assert not private, f"Add {private} to skdrift/_persistence/names.py."
    if kind.startswith(("GI", "CIDA", "AdaGraph")) and "own" not in kind:
        assert not others


@pytest.mark.parametrize("file", FILES, ids=lambda f: f"{f.parent.name}/{f.stem}")
def test_a_saved_model_predicts_the_same_and_saves_again(file):
    model = skdrift.load(file)
    check_answers(file, model)
    check_plain(file.stem, model)


def test_the_present_format_has_a_model_of_each_kind():
    assert {file.stem for file in PRESENT.glob("*.joblib")} == set(recipes.RECIPES)
    for path, cls in PUBLIC.items():
        if issubclass(cls, _base.Versioned):
            assert any(k.startswith(cls.__name__) for k in recipes.RECIPES), path


@pytest.mark.parametrize(
    "kind",
    [
        *recipes.SINCE_FORMAT_2,
        "GIClassifier_adapted",
        "CIDARegressor",
        "LinearizedClassifier_table",
        "LinearizedRegressor_iterative_adaptive",
    ],
)
def test_a_fresh_model_is_plain(kind):
    check_plain(kind, fitted(kind))


def test_each_name_is_of_the_class_at_its_path():
    for name in names.STATE | names.MODULES:
        cls = names.class_of(name)
        blank = (tuple if issubclass(cls, tuple) else object).__new__(cls)
        assert names.name_of(blank) == name


def test_public_classes_have_their_public_paths():
    for path, cls in PUBLIC.items():
        assert f"{cls.__module__}.{cls.__qualname__}" == path


@pytest.mark.parametrize(
    "path",
    [p for p, c in PUBLIC.items() if c.__name__ not in vars(sys.modules[c.__module__])],
)
def test_the_examples_of_a_class_that_loads_on_first_use(path):
    """doctest looks for a class in its ``__module__``, and would miss these."""
    cls, runner = PUBLIC[path], doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for test in doctest.DocTestFinder().find(
        cls, module=False, globs=dict(cls.__init__.__globals__)
    ):
        assert not runner.run(test).failed


@pytest.mark.parametrize(
    "kind",
    ["GIRegressor_panel_adapted", "GIClassifier_images", "AdaGraphClassifier"],
)
def test_skops_needs_trust_in_public_classes_only(kind):
    file = PRESENT / f"{kind}.joblib"
    saved = skops.io.dumps(joblib.load(file))
    unknown = skops.io.get_untrusted_types(data=saved)
    assert set(unknown) <= PUBLIC.keys()
    check_answers(file, skops.io.loads(saved, trusted=unknown))


def test_a_file_can_name_no_other_class():
    state = {"_format": 2, "state_": {names.TAG: "collections:Counter"}}
    with pytest.raises(ValueError, match="'collections:Counter', which this skdrift"):
        GIRegressor().__setstate__(state)


@pytest.mark.parametrize("kind", ["GIRegressor_panel_adapted", "GIClassifier_adapted"])
def test_a_memory_mapped_model_adapts_as_the_original_does(kind, tmp_path):
    model, new = copy.deepcopy(fitted(kind)), rows(kind, 129, 10)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    expected = answers(kind, model.adapt(*new))
    np.testing.assert_allclose(answers(kind, mapped.adapt(*new)), expected, rtol=1e-9)


def test_the_constants_of_the_networks_are_in_the_file(monkeypatch):
    for module, name in [
        (_inputs, "FLOW_RATE"),
        (_inputs, "TAYLOR_ORDER"),
        (_mlp, "VARYING_RATE"),
        (_images, "FLOW_RATE"),
        (_baselines, "SHIFT_RATE"),
        (_baselines, "REACH"),
        (_baselines, "EPSILON"),
    ]:
        monkeypatch.setattr(module, name, 1)
    kinds = "GIRegressor", "GIRegressor_smooth", "GIClassifier_images"
    for kind in *kinds, "CIDARegressor", "AdaGraphRegressor":
        for file in OLD[kind], PRESENT / f"{kind}.joblib":
            check_answers(file, skdrift.load(file))


def test_loading_changes_nothing_global_and_works_in_threads():
    files = [OLD["GIRegressor"], OLD["LastDomain"], PRESENT / "GIRegressor.joblib"] * 2
    state = torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        for file, model in zip(files, pool.map(skdrift.load, files), strict=True):
            check_answers(file, model)
    assert torch.get_rng_state().equal(state)
    assert not {"skdrift._tracking", "skdrift._gi.tasks"} & sys.modules.keys()


@pytest.mark.parametrize("compress", [0, ("gzip", 1), ("xz", 1)])
def test_load_reads_paths_and_open_files(compress, tmp_path):
    model = GIRegressor(TimeMLP, device=torch.device("cpu"), module__hidden=(3,))
    joblib.dump({"model": model}, tmp_path / "file", compress=compress)
    with open(tmp_path / "file", "rb") as file:
        for source in str(tmp_path / "file"), file:
            assert skdrift.load(source)["model"].get_params() == model.get_params()


def test_load_refuses_what_is_no_whole_pickle():
    model = GIRegressor()
    for content in b"", b"day,sales", pickle.dumps(model)[:-1], skops.io.dumps(model):
        with pytest.raises(ValueError, match="not a whole joblib or pickle file"):
            skdrift.load(io.BytesIO(content))


def test_copies_share_or_copy_the_state_as_it_is():
    model = fitted("CIDARegressor")
    assert copy.copy(model).state_ is model.state_
    twin = copy.deepcopy(model)
    twin.module_.code.weight.data.zero_()
    assert model.module_.code.weight.any()


def test_what_was_shared_is_saved_once():
    for model in (
        skdrift.load(OLD["LinearizedRegressor_table"]),
        reloaded(fitted("LinearizedClassifier_table"))[0],
    ):
        assert model.source_.module is model.network_.module


@pytest.mark.parametrize(
    "wrap",
    [
        parametrizations.weight_norm,
        parametrizations.spectral_norm,
        parametrizations.orthogonal,
    ],
)
def test_a_parametrized_module_is_saved_and_left_as_it_was(wrap):
    module = recipes.network(1)
    wrap(module[0])
    gi = GIRegressor(recipes.Own(6, wrap=wrap), drift="irregular", **recipes.TINY)
    for kind, model in [
        ("GIRegressor_own", gi.fit(*rows("", 0, 60))),
        ("Kernel", JacobianKernel(module)),
        ("Linearized", LinearizedRegressor(module).fit(*rows("Linearized", 0, 20))),
    ]:
        state = torch.get_rng_state()
        check_plain(kind, model)
        assert torch.get_rng_state().equal(state)
    for layer in module[0], reloaded(model)[0].model[0]:
        assert parametrize.is_parametrized(layer) and layer.weight.shape == (4, 3)


def double_output(module, inputs, output):
    return 2 * output


@pytest.mark.parametrize("change", ["hook", "layer", "tie"])
def test_a_users_change_to_a_built_in_network_is_kept(change):
    module = TimeMLP(2, hidden=(3, 3, 3))
    if change == "hook":
        module.head.register_forward_hook(double_output)
    elif change == "layer":
        module.activations[0] = nn.Softsign()
    else:
        module.layers[2].weight = module.layers[1].weight
    twin = reloaded(GIRegressor(module))[0].module
    x, t = torch.ones(1, 2), torch.ones(1, 1)
    assert twin(x, t).equal(module(x, t))
    assert len([*twin.parameters()]) == len([*module.parameters()])


@pytest.mark.parametrize("kind", ["GIRegressor", "LastDomain", "JacobianKernel"])
def test_a_newer_format_is_refused(kind, monkeypatch):
    model = joblib.load(PRESENT / f"{kind}.joblib")
    with monkeypatch.context() as later:
        later.setattr(_base, "FORMAT_VERSION", _base.FORMAT_VERSION + 1)
        saved = pickle.dumps(model)
    for load in pickle.load, skdrift.load:
        with pytest.raises(ValueError, match="Upgrade skdrift"):
            load(io.BytesIO(saved))


@pytest.mark.parametrize("kind", OLD)
def test_joblib_alone_refuses_a_model_of_format_1(kind):
    if kind == "BacktestResult":  # Its fields have not changed.
        check_answers(OLD[kind], joblib.load(OLD[kind]))
        return
    cure = r"skdrift\.load|No module named 'skdrift\."
    with pytest.raises((ValueError, ModuleNotFoundError), match=cure):
        joblib.load(OLD[kind])


def test_a_plain_pickle_of_format_1_keeps_its_parameters():
    unfitted, adapted = skdrift.load(FOLDER / "format_1/more/pair.pickle")
    kind = "GIClassifier_own_binary_adapted"
    assert unfitted.get_params() == GIRegressor(**recipes.SMALL).get_params()
    assert clone(adapted).get_params() == recipes.RECIPES[kind]().get_params()
    assert not hasattr(unfitted, "module_")
    check_answers(OLD[kind], adapted)


@pytest.mark.parametrize("kind", [kind for kind in OLD if kind.startswith("GI")])
def test_a_model_of_format_1_follows_a_shift(kind):
    model = skdrift.load(OLD[kind])
    (X, y), (later, truth) = rows(kind, 130, 40), rows(kind, 170, 30)
    if is_classifier(model):  # One class takes over.
        before = model.predict_proba(later)[:, 0].mean()
        model.adapt(X, np.full(len(y), model.classes_[0]))
        assert model.predict_proba(later)[:, 0].mean() > max(0.6, before + 0.2)
        return
    model.adapt(X, y + 4)
    np.testing.assert_allclose(
        model.predict(later).mean(0), truth.mean(0) + 4, atol=0.6
    )
    low, high = model.predict_interval(later)
    if kind in recipes.FIRST:  # The others' networks are too crude for their bands.
        assert ((low <= truth + 4) & (truth + 4 <= high)).mean() > 0.7
