"""What the baselines with a network of their own share."""

from collections.abc import Sequence
from typing import Any

import torch

from .._network import NetworkEstimator, Trainer, declared, is_auto
from .._training import Net, Rows
from ..nn._images import shape_of

LR, STEPS = 0.01, 1000  # The steps are for 25,000 rows.
FEWEST_TO_VALIDATE = 200


@declared
class NeuralBaseline(NetworkEstimator):
    """Has a network of its own: dense for a table, convolutional for images.

    Parameters
    ----------
    image_shape : tuple of int, optional
        ``(height, width)`` or ``(channels, height, width)``, if the columns beside the
        time are the pixels of images.
    """

    image_shape: Sequence[int] | None = None

    def _run_stages(self, trainer: Trainer) -> Net:
        raise NotImplementedError

    def _reads_images(self) -> bool:
        return self.image_shape is not None

    def _train(self, trainer: Trainer) -> Net:
        with self._threads():
            net = self._run_stages(trainer)
        if self._is_small():
            net.module_.double()  # In float32, a row's last digits depend on the batch.
        return net

    def _net(self, trainer: Trainer, recipe: type, **offered: Any) -> Net:
        sample, shape = trainer.rows.thinned(8192).take().x, None
        if self._reads_images():
            n_numeric = self.encoder_.n_numeric_
            shape = shape_of(self.image_shape, sample.shape[1], n_numeric)
        module = trainer.build(recipe, sample=sample, shape=shape, **offered)
        return trainer.net(module, LR)

    def _epochs(self, trainer: Trainer, net: Net) -> int:
        if not is_auto(self.max_epochs):
            return int(self.max_epochs)
        return net.epochs(trainer.rows, trainer.steps(STEPS))

    @staticmethod
    def _split(rows: Rows) -> tuple[Rows, Rows | None]:
        """Hold out a tenth, in short blocks all along the span, to stop early on."""
        if len(rows) < FEWEST_TO_VALIDATE:
            return rows, None
        held = torch.arange(len(rows)) * 200 // len(rows) % 10 == 4
        return rows.where(~held), rows.where(held).thinned(4096)
