"""skorch's callbacks and optimizers, progress, interruptions and global state."""

import pickle
import random
import signal
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import Mock, call

import numpy as np
import pytest
import torch
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer
from skorch import callbacks
from threadpoolctl import ThreadpoolController, threadpool_limits

from skdrift import GIClassifier, GIRegressor
from skdrift._training import Batch, Batches, Rows, on_cpu


class Watch(callbacks.Callback):
    """Writes the rate and the gradient's norm into the history."""

    def __init__(self, tag=None):
        self.tag = tag

    def on_grad_computed(self, net, **kwargs):
        grads = [p.grad for p in net.module_.parameters() if p.grad is not None]
        net.history.record(
            "norm", float(torch.cat([g.flatten() for g in grads]).norm())
        )
        net.history.record("rate", net.optimizer_.param_groups[0]["lr"])
        net.history.record("decay", net.optimizer_.param_groups[0]["weight_decay"])
        net.history.record("tag", self.tag)


class CtrlC(callbacks.Callback):
    def on_batch_end(self, net, **kwargs):
        signal.raise_signal(signal.SIGINT)


def column(model, key, stage="pretrain"):
    return [epoch[key] for epoch in model.history_ if epoch["stage"] == stage]


@pytest.fixture(scope="module")
def usual(table, quick):
    return GIRegressor(**quick).fit(*table)


def test_the_history_tells_each_stage(usual):
    assert [epoch["stage"] for epoch in usual.history_] == 5 * ["pretrain"] + [
        "finetune"
    ]
    assert np.isfinite(column(usual, "valid_loss")).all()
    assert column(usual, "train_loss")[-1] < 0.1


@pytest.mark.parametrize(
    "monitor, drift",
    [
        ("valid_loss", "irregular"),
        ("train_loss", "irregular"),
        ("valid_loss", "smooth"),
    ],
)
@pytest.mark.parametrize("load_best", [False, True])
def test_early_stopping_ends_pretraining_only(table, quick, monitor, drift, load_best):
    stop = callbacks.EarlyStopping(monitor, 2, threshold=0.999, load_best=load_best)
    settings = quick | {"max_epochs": 8, "drift": drift, "callbacks": [stop]}
    model = GIRegressor(**settings).fit(*table)
    assert (
        len(column(model, "epoch")) <= 4 or drift == "smooth"
    )  # It holds no rows out.
    assert len(column(model, "epoch", "finetune")) == 1
    assert model.score(*table) > 0.5


@pytest.mark.parametrize(
    "kind, scoring, bins",
    [
        (GIRegressor, "neg_mean_absolute_error", None),
        (GIClassifier, "roc_auc", [0]),
        (GIClassifier, "accuracy", [-1, 1]),
    ],
)
def test_scoring_is_in_the_users_units(table, quick, kind, scoring, bins):
    X, y = table
    y = np.array(["c", "a", "b"])[np.digitize(y, bins)] if bins else 100 * y + 1000
    scorers = [
        callbacks.EpochScoring(scoring, False, name="valid"),
        callbacks.EpochScoring(scoring, False, name="train", on_train=True),
        callbacks.BatchScoring(scoring, False, name="each"),
    ]
    model = kind(callbacks=scorers, **quick).fit(X, y)
    expected = pytest.approx(get_scorer(scoring)(model, X, y), rel=0.2 if bins else 0.6)
    for name in "valid", "train", "each":
        assert column(model, name)[-1] == expected


def test_a_scheduler_sets_the_rate(table, quick):
    halve = callbacks.LRScheduler("StepLR", step_size=1, gamma=0.5)
    model = GIRegressor(lr=0.02, callbacks=[halve, Watch()], **quick).fit(*table)
    np.testing.assert_allclose(column(model, "rate"), 0.02 / 2 ** np.arange(5))
    assert column(model, "rate", "finetune") == pytest.approx([0.02 / 2**5])


@pytest.mark.parametrize(
    "step_every, total", [("epoch", 5), ("epoch", 6), ("batch", 7)]
)
def test_a_cycle_runs_once_and_leaves_finetuning_a_rate(
    table, quick, step_every, total
):
    cycle = callbacks.LRScheduler(
        torch.optim.lr_scheduler.OneCycleLR,
        step_every=step_every,
        max_lr=0.02,
        total_steps=total,
    )
    model = GIRegressor(callbacks=[cycle, Watch()], **quick).fit(*table)
    (last,) = column(model, "rate", "finetune")
    if step_every == "epoch":
        rates = [*column(model, "rate"), last][:total]
        np.testing.assert_allclose(rates, cycle.simulate(total, 1.0))
    assert total == 6 or 1e-4 < last < 0.2 * 0.02


@pytest.mark.parametrize(
    "scheduler",
    [
        callbacks.LRScheduler("ReduceLROnPlateau", monitor="valid_loss"),
        callbacks.LRScheduler("CosineAnnealingLR", T_max=50, step_every="batch"),
        callbacks.LRScheduler(),
    ],
    ids=["plateau", "cosine", "default"],
)
def test_other_schedulers(table, quick, scheduler):
    assert GIRegressor(callbacks=[scheduler], **quick).fit(*table).score(*table) > 0.8


def test_gradients_are_clipped_in_both_stages(table, quick):
    clip = callbacks.GradientNormClipping(1e-3)
    model = GIRegressor(callbacks=[clip, Watch()], **quick).fit(*table)
    assert [epoch["norm"] for epoch in model.history_] == pytest.approx(
        6 * [1e-3], 0.01
    )


@pytest.mark.parametrize("monitor", ["valid_loss_best", "train_loss_best", None])
def test_a_checkpoint_loads_into_the_module(table, quick, tmp_path, monitor):
    save = callbacks.Checkpoint(monitor, dirname=tmp_path)
    model = GIRegressor(callbacks=[save], **quick).fit(*table)
    model.module_.load_state_dict(torch.load(tmp_path / "params.pt", weights_only=True))
    assert model.score(*table) > 0.8


@pytest.mark.parametrize("event_name", ["event_cp", None])
def test_the_best_checkpoint_is_reloaded_and_then_finetuned(
    table, quick, usual, tmp_path, event_name
):
    save = callbacks.Checkpoint(
        dirname=tmp_path, load_best=True, event_name=event_name, f_pickle="net.pkl"
    )
    (X, y), model = table, GIRegressor(callbacks=[save], **quick)
    np.testing.assert_allclose(model.fit(X, y).predict(X), usual.predict(X), atol=1e-4)
    assert column(model, "epoch", "finetune") == [6]
    # Too few rows to validate on: the files are those of the fit above.
    assert model.fit(X[:150], -y[:150]).score(X[:150], -y[:150]) > 0.7


def test_a_checkpoint_takes_a_stage_back_to_its_saved_epoch(table, quick, tmp_path):
    class Keep(callbacks.Callback):
        def __init__(self, heads):
            self.heads = heads

        def on_epoch_begin(self, net, **kwargs):
            self.heads.append(net.module_.head.weight.detach().clone())

    save = callbacks.Checkpoint(
        lambda net: len(net.history) == 2, dirname=tmp_path, load_best=True
    )
    heads = []
    model = GIRegressor(callbacks=[save, Keep(heads)], **quick).fit(*table)
    saved = torch.load(tmp_path / "params.pt", weights_only=True)["head.weight"]
    assert heads[5].equal(saved) and not model.module_.head.weight.float().equal(saved)
    assert [epoch["epoch"] for epoch in model.history_] == [1, 2, 3, 4, 5, 6]


def test_a_logger_writes_to_the_users_writer_and_closes_it_once(table, quick):
    writer = Mock()
    logger = callbacks.TensorBoard(writer)
    before = dict(vars(logger))
    GIRegressor(callbacks=[logger], **quick).fit(*table)
    *writes, last = writer.method_calls
    assert {write.kwargs["global_step"] for write in writes} == {1, 2, 3, 4, 5, 6}
    assert last == call.close() and vars(logger) == before


def test_a_callback_keeps_no_state_and_may_refer_to_another(table, quick, tmp_path):
    class Count(callbacks.Callback):
        def __init__(self, log):
            self._log, self.seen = log, Counter()

        def on_train_end(self, net, **kwargs):
            self.seen["ends"] += 1
            self._log.append((self.seen["ends"], len(net.history)))

    log, save = [], callbacks.TrainEndCheckpoint(dirname=tmp_path)
    given = [Count(log), save, callbacks.LoadInitState(save)]
    model = GIRegressor(callbacks=given, **quick).fit(*table)
    saved = torch.load(tmp_path / "train_end_params.pt", weights_only=True)
    assert model.module_.head.weight.float().equal(saved["head.weight"])
    model.fit(*table)  # It goes on from the first fit's files.
    assert len(model.history_) > 6
    assert log == [(1, 6), (1, len(model.history_))] and not given[0].seen


def test_the_fast_loop_takes_the_steps_of_skorch_and_torch(table, quick, usual):
    watched = GIRegressor(callbacks=[Watch()], **quick).fit(*table)
    torch.testing.assert_close(watched.module_.state_dict(), usual.module_.state_dict())
    for key in "train_loss", "valid_loss", "train_batch_count":
        assert column(watched, key) == pytest.approx(column(usual, key))


@pytest.mark.parametrize("n, width", [(1, 1), (7, 0), (101, 3), (101, 20_000)])
def test_batches_are_even_slices_of_one_shuffle(n, width):
    number = np.arange(n)
    table = Batch.of(np.zeros((n, width)), number, number[:, None], number)
    rows, generator = Rows(table, torch.arange(n)), torch.Generator()
    batches = Batches(rows, 4, generator.manual_seed(0))
    found = [y[:, 0].tolist() for _, y in batches]
    order = torch.randperm(n, generator=generator.manual_seed(0))
    assert found == [part.tolist() for part in order.tensor_split(len(batches))]


def test_other_callbacks_of_skorch(table, quick, capsys):
    others = [
        callbacks.PrintLog(),
        callbacks.Freezer("head.*"),
        callbacks.ProgressBar(),
    ]
    model = GIRegressor(callbacks=others, verbose=1, **quick).fit(*table)
    assert "train_loss" in capsys.readouterr().out
    assert not model.module_.head.weight.requires_grad


def test_callbacks_are_copied_and_routed(table, quick):
    watch = Watch("given")
    model = GIRegressor(callbacks=[("watch", watch)], callbacks__watch__tag=1, **quick)
    assert column(model.fit(*table), "tag")[0] == 1
    model.set_params(callbacks__watch__tag=2, optimizer__weight_decay=0.25).fit(*table)
    assert (column(model, "tag")[0], column(model, "decay")[0]) == (2, 0.25)
    assert vars(watch) == {"tag": "given"}


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": torch.optim.SGD, "lr": 0.1, "optimizer__momentum": 0.9},
        {"optimizer": torch.optim.RMSprop, "lr": 0.005},
        {"optimizer": torch.optim.Adam, "optimizer__lr": 0.01},
        {"optimizer__foreach": True},
        {
            "optimizer": torch.optim.LBFGS,
            "lr": 1.0,
            "batch_size": 300,
            "optimizer__max_iter": 5,
            "optimizer__line_search_fn": "strong_wolfe",
        },
    ],
    ids=["SGD", "RMSprop", "routed rate", "foreach", "LBFGS"],
)
def test_optimizers(table, quick, settings):
    assert GIRegressor(**quick | settings).fit(*table).score(*table) > 0.85


def test_quiet_unless_verbose(table, quick, capfd):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        GIRegressor(**quick).fit(*table).adapt(*table).predict_interval(table[0])
    assert capfd.readouterr() == ("", "")
    GIRegressor(verbose=1, **quick).fit(*table)
    assert "pretrain: 100%" in capfd.readouterr().err


@pytest.mark.parametrize(
    "settings, error, message",
    [
        ({"callbacks": [CtrlC()]}, KeyboardInterrupt, None),
        ({"optimizer": torch.optim.SGD, "lr": 1e6}, ValueError, "diverged.*Lower lr"),
        ({"lr": 100.0}, ValueError, "diverged.*Lower lr"),
    ],
    ids=["Ctrl-C", "not finite", "finite but useless"],
)
def test_a_failed_fit_changes_nothing(table, quick, usual, settings, error, message):
    X, y = table
    fresh = GIRegressor(**quick | settings)
    with pytest.raises(error, match=message):
        fresh.fit(X, y)
    with pytest.raises(NotFittedError):
        fresh.predict(X)
    fitted = pickle.loads(pickle.dumps(usual)).set_params(**settings)
    with pytest.raises(error, match=message):
        fitted.fit(X.drop(columns="a"), -y)
    np.testing.assert_array_equal(fitted.predict(X), usual.predict(X))


@pytest.mark.parametrize("seed", [0, None])
def test_global_state_and_data_are_untouched(table, quick, seed):
    def state():
        generators = random.getstate(), np.random.get_state()  # noqa: NPY002
        return pickle.dumps(generators), torch.get_rng_state().tolist()

    X, y = table[0].iloc[::-1].copy(), table[1].astype(np.float32)
    weight, before = np.linspace(0, 2, 300), state()
    y.flags.writeable = weight.flags.writeable = False
    model = GIRegressor(**quick | {"random_state": seed}).fit(X, y, weight)
    model.adapt(X, y, weight).predict(X, return_std=True)
    assert state() == before
    assert X.equals(table[0].iloc[::-1])
    assert torch.is_grad_enabled()


@contextmanager
def setting(get, put, value):
    before = get()
    put(value)
    try:
        yield
        assert get() == value
    finally:
        put(before)


@pytest.mark.parametrize(
    "mode",
    [
        torch.no_grad,
        torch.inference_mode,
        lambda: torch.autocast("cpu"),
        lambda: setting(torch.get_num_threads, torch.set_num_threads, 2),
    ],
    ids=["no_grad", "inference_mode", "autocast", "threads"],
)
def test_the_callers_torch_mode_does_not_matter(table, quick, usual, mode):
    X, y = table
    with mode():
        model = GIRegressor(**quick).fit(X, y)
        predictions = model.predict(X)
        assert np.isfinite(model.adapt(X, y).predict_interval(X)).all()
    np.testing.assert_array_equal(predictions, usual.predict(X))
    assert model.adapt(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("drift", ["irregular", "smooth"])
def test_another_default_dtype(table, quick, drift):
    with setting(torch.get_default_dtype, torch.set_default_dtype, torch.float64):
        model = GIRegressor(**quick | {"drift": drift}).fit(*table).adapt(*table)
        assert np.isfinite(model.predict_interval(table[0])).all()
    assert model.score(*table) > 0.9


@pytest.mark.parametrize("drift", ["irregular", "smooth"])
def test_training_ignores_the_default_device(table, quick, drift):
    X, y = table
    settings = quick | {"drift": drift, "max_epochs": 1}
    expected = GIRegressor(**settings).fit(X, y).predict(X)
    with torch.device("meta"):
        with on_cpu():
            model = GIRegressor(**settings).fit(X, y)
        np.testing.assert_array_equal(model.predict(X), expected)
        assert np.isfinite(model.adapt(X, y).predict_interval(X)).all()
        assert torch.empty(0).is_meta


def test_fits_in_threads_do_not_disturb_each_other(table, quick, usual):
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(lambda _: GIRegressor(**quick).fit(*table), range(2)))
    for model in models:
        np.testing.assert_array_equal(model.predict(table[0]), usual.predict(table[0]))


def test_the_default_network_predicts_and_adapts_on_one_thread(table, usual):
    def threads():
        blas = ThreadpoolController().select(user_api="blas").info()
        return {torch.get_num_threads(), *(pool["num_threads"] for pool in blas)}

    (X, y), model, seen = table, pickle.loads(pickle.dumps(usual)), set()
    for module in model.module_, model.state_.noise:
        module.register_forward_hook(lambda *_: seen.update(threads()))
    two = setting(torch.get_num_threads, torch.set_num_threads, 2)
    with two, threadpool_limits(2, "blas"):
        before = threads()
        model.adapt(X, y).predict_interval(X)
        assert threads() == before
    assert seen == {1}
