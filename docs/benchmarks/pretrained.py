"""A new head on a pretrained ResNet, beside logistic regression on its embeddings.

python docs/benchmarks/pretrained.py [--draws 3]    # needs transformers
"""

import argparse
import time

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModelForImageClassification

from skdrift import LinearizedClassifier, LinearizedRegressor

SIZES = 20, 50, 100
N_TEST = 300


def resnet(n_outputs):
    net = AutoModelForImageClassification.from_pretrained(
        "microsoft/resnet-50", num_labels=n_outputs, ignore_mismatched_sizes=True
    )
    for weight in net.classifier.parameters():
        torch.nn.init.zeros_(weight)
    return net


def enlarged(digits, side):
    images = torch.tensor(digits / 8 - 1).float()[:, None].expand(-1, 3, -1, -1)
    return torch.nn.functional.interpolate(images, side, mode="bilinear").numpy()


@torch.no_grad()
def embed(net, X):
    batches = torch.tensor(X).split(32)
    return np.vstack([net.resnet(x).pooler_output.flatten(1) for x in batches])


def timed(function, *args):
    start = time.process_time()
    result = function(*args)
    return result, time.process_time() - start


def accuracy(net, digits, y, draws):
    """Fit includes the labelled images' forward pass, and predict the test images'."""
    X, X_test, y, y_test = train_test_split(
        enlarged(digits, 64), y, test_size=N_TEST, stratify=y, random_state=0
    )
    for draw in range(draws):
        Z_test, forward = timed(embed, net, X_test)
        for n in SIZES:
            few, _, labels, _ = train_test_split(
                X, y, train_size=n, stratify=y, random_state=draw
            )
            Z, embedding = timed(embed, net, few)
            methods = {
                "LinearizedClassifier": LinearizedClassifier(
                    net, parameters="classifier"
                ),
                "logistic": LogisticRegression(max_iter=1000),
                "scaled logistic": make_pipeline(
                    StandardScaler(), LogisticRegression(max_iter=1000)
                ),
            }
            for name, model in methods.items():
                peer = "logistic" in name
                _, fit = timed(model.fit, Z if peer else few, labels)
                p, predict = timed(model.predict_proba, Z_test if peer else X_test)
                yield {
                    "images": n,
                    "method": name,
                    "accuracy": np.mean(p.argmax(1) == y_test),
                    "log loss": log_loss(y_test, p),
                    "fit, s": fit + peer * embedding,
                    "predict / forward": predict / forward + peer,
                }


def speed(classifier, regressor, digits, y):
    """Prediction over a forward pass, after a fit on 20 images. The best of two."""
    for side, n in (64, 128), (224, 32):
        X = enlarged(digits[: 20 + n], side)
        first, second = (
            adapter(net, parameters="classifier").fit(X[:20], y[:20])
            for adapter, net in (
                (LinearizedClassifier, classifier),
                (LinearizedRegressor, regressor),
            )
        )
        calls = {
            "forward": (embed, classifier, X[20:]),
            "predict_proba": (first.predict_proba, X[20:]),
            "predict with std": (second.predict, X[20:], True),
        }
        seconds = pd.DataFrame(
            {name: timed(*call)[1] for name, call in calls.items()} for _ in range(2)
        ).min()
        ratios = (seconds / seconds["forward"]).round(2).to_dict()
        print(f"{n} images of {side} pixels: {seconds['forward']:.2f} s, {ratios}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=3)
    torch.set_num_threads(1)
    data, net = load_digits(), resnet(10)
    rows = accuracy(net, data.images, data.target, parser.parse_args().draws)
    print(pd.DataFrame(rows).groupby(["images", "method"]).mean().round(3).to_string())
    speed(net, resnet(1), data.images, data.target)
