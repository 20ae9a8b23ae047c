"""Forecast a CSV file
===================

Train on the older rows of your own file, and predict the newest::

    python forecast_csv.py sales.csv --time date --target units
"""

import argparse
import csv

import pandas as pd

from skdrift import GIClassifier, GIRegressor
from skdrift.preprocessing import TimeEncoder, read_numbers


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--time", required=True, help="the time column")
    parser.add_argument("--target", required=True, help="the column to predict")
    parser.add_argument(
        "--task",
        choices=["regression", "classification"],
        help="default: classification if the target is words, or has two values",
    )
    parser.add_argument("--date-format", help="of the time column, as in %%d/%%m/%%Y")
    for option in "sep", "decimal", "thousands", "encoding":
        parser.add_argument(f"--{option}", help="passed to pandas.read_csv")
    parser.add_argument("--skiprows", type=int, help="passed to pandas.read_csv")
    return parser.parse_args()


def read_table(file, time, target, date_format=None, **options):
    """Return the table, and the names that it gives to the time and the target."""
    # With sep=None, pandas finds the separator.
    options = {name: value for name, value in options.items() if value is not None}
    options = {"sep": None, "engine": "python", "encoding": "utf-8-sig"} | options
    header = pd.read_csv(file, nrows=0, **options).columns
    time, target = (find_column(header, name) for name in (time, target))
    # Cells stay text: skdrift reads 1.200 and 0800 by the rest of their column. Time
    # always does, or --thousands=. would make a number of 31.01.2024.
    text = {time: str} if options.keys() & {"decimal", "thousands"} else str
    table = pd.read_csv(file, dtype=text, index_col=False, **options)
    table = table.dropna(subset=target).dropna(axis="columns", how="all")
    if table.empty:
        raise ValueError(f"{file} has no rows with a value of {target!r}.")
    if date_format:
        table[time] = pd.to_datetime(table[time].str.strip(), format=date_format)
    return table, time, target


def find_column(header, name):
    """The column of that name, in any letter case."""
    alike = [c for c in header if c.strip().casefold() == name.strip().casefold()]
    if name not in header and len(alike) != 1:
        raise ValueError(
            f"The file has no column {name!r}, only {list(header)[:20]}. Check the "
            "name, --sep, and --skiprows if there are lines above the header."
        )
    return name if name in header else alike[0]


def read_target(column, task):
    """Return the target as numbers or as tidy labels, and whether it is labels."""
    labels = column.astype(str).str.normalize("NFKC").str.strip(" .").str.casefold()
    is_numeric = labels.str.contains(r"\d").mean() > 0.5 and labels.nunique() > 2
    if task == "classification" or (task is None and not is_numeric):
        return labels.mask(labels == ""), True
    try:
        return pd.Series(read_numbers(column, column.name), column.index), False
    except ValueError as error:
        raise ValueError(f"{error} For labels, pass --task classification.") from None


def forecast(task, **source):
    X, time, target = read_table(**source)
    y, classify = read_target(X.pop(target), task)
    X, y = X[y.notna()], y.dropna()

    # Hold out the newest fifth. Rows of one time stay on one side.
    t = TimeEncoder(time).fit_transform(X)[time]
    future = (t >= t.quantile(0.8, interpolation="higher")) & (t > 0)
    if not future.any():
        raise ValueError(f"Column {time!r} holds a single time, so there is no future.")

    estimator = GIClassifier if classify else GIRegressor
    model = estimator(time_column=time, random_state=0).fit(X[~future], y[~future])

    score = model.score(X[future], y[future])
    print(f"Trained on {(~future).sum()} rows, tested on the newest {future.sum()}.")
    print(f"{'Accuracy' if classify else 'R2'}: {score:.3f}")
    newest = t.nlargest(5).index[::-1]
    shown = X.loc[newest, [time]].assign(
        actual=y[newest], predicted=model.predict(X.loc[newest])
    )
    print(shown.to_string(index=False, float_format="{:.6g}".format))


if __name__ == "__main__":
    try:
        forecast(**vars(parse_arguments()))
    except UnicodeError:
        raise SystemExit(
            "error: Give the file's --encoding: Windows saves cp1252 or utf-16."
        ) from None
    except csv.Error:
        raise SystemExit("error: The file is empty, or needs --sep.") from None
    except (OSError, ValueError) as error:
        raise SystemExit(f"error: {error}") from None
