import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

EXAMPLE = str(Path(__file__).parents[1] / "docs" / "examples" / "forecast_csv.py")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    price = np.random.default_rng(0).uniform(1000, 2000, 300)
    table = pd.DataFrame(
        {
            "date": pd.date_range("2024-01-01", periods=300).strftime("%d.%m.%Y"),
            "price": [f"{value:.2f} €".replace(".", ",") for value in price],
            "sales": [f"{value:.1f}".replace(".", ",") for value in 2 * price],
            "dear": np.where(price > 1500, ["Yes", "yes "] * 150, "no"),
        }
    )
    table.to_csv(tmp_path / "shop.csv", sep=";", index=False, encoding="utf-8-sig")

    def run(options):
        arguments = [str(tmp_path / "shop.csv"), "--time", "date", *options.split()]
        monkeypatch.setattr(sys, "argv", [EXAMPLE, *arguments])
        runpy.run_path(EXAMPLE, run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


@pytest.mark.parametrize("target, metric", [("sales", "R2"), ("dear", "Accuracy")])
def test_a_european_csv(run, target, metric):
    lines = run(f"--target {target.upper()} --date-format %d.%m.%Y")
    assert lines[0] == "Trained on 240 rows, tested on the newest 60."
    assert float(lines[1].removeprefix(f"{metric}: ")) > 0.8
    assert lines[-1].startswith("2024-10-26")


def test_the_wrong_separator_is_explained(run):
    with pytest.raises(SystemExit, match="no column 'date'.*--sep"):
        run("--target sales --sep |")
