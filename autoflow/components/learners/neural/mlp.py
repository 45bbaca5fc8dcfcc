"""Neural networks, trained and run in NumPy. Each keeps a running average of its weights."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np

from autoflow.components.base.component import (
    DENSE,
    LEARNER,
    choice,
    component,
    loguniform,
    uniform,
)
from autoflow.components.base.learner import FitBudget, Learner, Link, Range, Rows
from autoflow.components.base.step import sample_rows
from autoflow.components.learners.neural.adam import Rates
from autoflow.components.learners.neural.backprop import Design
from autoflow.components.learners.neural.inputs import Encoding
from autoflow.components.learners.neural.network import Network
from autoflow.components.learners.neural.training import Training, in_units, mean_loss
from autoflow.task.losses import Loss

_WATCHED_ROWS = 2_000
_WHOLE_FROM = {
    "depth": 0,
    "frequencies": 0,
    **dict.fromkeys(("n_rounds", "width", "batch_size", "embedding_dim", "max_steps"), 1),
}
_SHARES = ("dropout", "label_smoothing")


class _Network(Learner):
    n_rounds: int | None = None
    width: int = 128
    depth: int = 2
    learning_rate: float = 0.005
    batch_size: int = 256

    rounds_parameter = "n_rounds"
    learnt = {
        "encoding_": "how columns become the network's inputs",
        "network_": "the weights, which give scores",
        "link_": "from scores to predictions",
        "rounds_": "the round whose weights were kept",
    }

    def _start(self, train: Rows, seed: int) -> Training:
        """Set `encoding_`, and make the network."""
        raise NotImplementedError

    def _rounds(self, training: Training, effort: FitBudget) -> Iterator[int]:
        """Train, and pause after each round to tell its number."""
        raise NotImplementedError

    def _patience(self) -> int:
        """The rounds without a gain after which it stops."""
        return 6 + self.rounds_ // 5

    def takes(self, loss: Loss) -> bool:
        return True

    def check(self) -> None:
        for name, value in self.get_params().items():
            if value is None and getattr(type(self), name) is None:
                continue
            least, most = _WHOLE_FROM.get(name, 0), 1 if name in _SHARES else math.inf
            kind, words = (
                (Integral, "a whole number") if name in _WHOLE_FROM else (Real, "a number")
            )
            if not isinstance(value, kind) or not least <= float(value) < most:
                below = " and below 1" if name in _SHARES else ""
                raise ValueError(f"{name} is {words} of at least {least}{below}, not {value!r}.")

    def check_learnt(self) -> None:
        encoding, outputs = self.encoding_, self.link_.task.n_outputs
        self.network_.check(encoding.n_numbers, len(encoding.coded), encoding.n_vectors, outputs)

    def learn(self, train: Rows, holdout: Rows | None, effort: FitBudget) -> None:
        self.link_ = Link.of(train.target)
        training = self._start(train, effort.seed)
        if holdout:
            holdout = holdout.take(sample_rows(len(holdout.X), _WATCHED_ROWS, effort.seed))
            inputs, target = self.encoding_(holdout.X), in_units(holdout.target, self.link_)
        best, self.rounds_ = math.inf, 0
        for done in self._rounds(training, effort):
            network = training.adam.average.network()
            loss = mean_loss(target, network(inputs)) if holdout else -done
            if loss < best - 2e-4 * abs(loss) or not self.rounds_:
                best, self.rounds_, kept = loss, done, network
            if done == self.n_rounds or done - self.rounds_ >= self._patience():
                break
        self.network_: Network = kept.halved()

    def infer(self, X: np.ndarray) -> np.ndarray:
        return self.link_(self.network_(self.encoding_(X)).astype(float))

    def _training(
        self,
        train: Rows,
        encoding: Encoding,
        rates: Rates,
        seed: int,
        smoothing: float = 0.0,
        **design: Any,
    ) -> Training:
        self.encoding_ = encoding
        shape = Design(
            numbers=encoding.n_numbers,
            hidden=(self.width,) * self.depth,
            outputs=train.target.n_outputs,
            codes=len(encoding.coded),
            vectors=encoding.n_vectors,
            **design,
        )
        inputs, target = encoding.for_training(train.X), in_units(train.target, self.link_)
        return Training(inputs, target, shape, rates, seed, smoothing)


_ROUNDS_OF_A_SCHEDULE = 16
# The shares of a schedule in which the rate rises, and in which it falls.
_RISE, _FALL = 0.05, 0.65
_AVERAGED_SHARE = 0.08
# Even with no time left, a schedule takes this many steps.
_LEAST_STEPS = 32
_ROWS_OF_MAX_STEPS = 8_000
_SHARE_OF_TIME = 0.95
_MOST_PERIODIC = 32
# With fewer rows, quicker descent only overfits sooner.
_ROWS_TO_PRECONDITION = 2_500


@component(
    "real_mlp",
    LEARNER,
    family=DENSE,
    accepts_gaps=True,
    accepts_native=True,
    effort=("length", 1),
    space={
        "length": loguniform(0.3, 30.0),
        "width": choice(64, 96, 128),
        "depth": uniform(2, 3),
        "learning_rate": loguniform(0.005, 0.03),
        "weight_decay": loguniform(0.02, 0.3),
        "dropout": uniform(0.0, 0.3),
        "frequency_scale": loguniform(0.2, 4.0),
    },
)
class RealMLP(_Network):
    """RealMLP (Holzmüller et al. 2024) for one core: it scales and embeds its own inputs."""

    width: int = 64
    learning_rate: float = 0.016
    # The schedule lasts `length` times the shorter of `epochs` and `max_steps`, which grows on a
    # long table. `n_rounds` cuts it after so many sixteenths.
    length: float = 1.0
    epochs: float = 30
    max_steps: int = 900
    # The share by which an epoch at the full rate shrinks the weights.
    weight_decay: float = 0.08
    dropout: float = 0.1
    noise: float = 0.0
    label_smoothing: float = 0.0
    frequencies: int = 6
    frequency_scale: float = 1.0
    embedding_dim: int = 6
    # Whether Adam works along each layer's principal axes. None leaves it to the table's length.
    precondition: bool | None = None

    early_rounds = _ROUNDS_OF_A_SCHEDULE // 2

    def learn(self, train: Rows, holdout: Rows | None, effort: FitBudget) -> None:
        # On later rows, the best round is the one whose level happened to suit them.
        super().learn(train, holdout if train.target.times is None else None, effort)

    def _start(self, train: Rows, seed: int) -> Training:
        encoding, rich = Encoding.robust(train)
        rows = len(train.X)
        batch = min(self.batch_size, max(32, rows // 12))
        turns = rows >= _ROWS_TO_PRECONDITION if self.precondition is None else self.precondition
        decay = self.weight_decay * min(batch / rows, 1)
        return self._training(
            train,
            encoding,
            Rates(self.learning_rate, decay, beta2=0.95, turns=turns),
            seed,
            self.label_smoothing,
            batch=batch,
            parametric=True,
            periodic=min(rich, _MOST_PERIODIC) if self.frequencies else 0,
            periodic_size=3,
            frequencies=self.frequencies,
            frequency_scale=self.frequency_scale,
            vector_size=self.embedding_dim,
            dropout=self.dropout,
            noise=self.noise,
        )

    def _rounds(self, training: Training, effort: FitBudget) -> Iterator[int]:
        """The rate rises and falls to nothing, over the steps or the time, whichever is shorter."""
        wanted = self.epochs * len(training.labels) / training.backprop.design.batch
        most = self.max_steps * max(1, len(training.labels) / _ROWS_OF_MAX_STEPS) ** 0.6
        steps = max(round(self.length * min(most, wanted)), _LEAST_STEPS)
        last = min(self.n_rounds or _ROUNDS_OF_A_SCHEDULE, _ROUNDS_OF_A_SCHEDULE)
        start, progress = time.monotonic(), 0.0
        seconds = _SHARE_OF_TIME * (effort.deadline - start) * _ROUNDS_OF_A_SCHEDULE / last
        for done in range(1, last + 1):
            end = done / _ROUNDS_OF_A_SCHEDULE
            # Dropout fades out, so that the last rounds train the very network that predicts.
            training.backprop.drop(self.dropout * min(1, max(0, 1.75 - 2 * end)))
            while progress < end:
                by_time = (time.monotonic() - start) / seconds if seconds > 0 else 1
                by_steps, before = (training.adam.steps + 1) / steps, progress
                progress = max(by_steps, min(by_time, progress + 1 / _LEAST_STEPS))
                middle = min((before + progress) / 2, 1)
                training.step(min(middle / _RISE, 1, (1 - middle) / _FALL), _AVERAGED_SHARE)
            yield done

    def _patience(self) -> int:
        return _ROUNDS_OF_A_SCHEDULE // 2


_BATCHES_A_ROUND = 12
_MOST_ROUNDS = 400


class _Plain(_Network):
    """Rectified units and a steady rate. A round is 12 batches, however long the table is."""

    precision = np.float32

    def _rounds(self, training: Training, effort: FitBudget) -> Iterator[int]:
        two_epochs = math.ceil(2 * len(training.labels) / training.backprop.design.batch)
        for done in range(1, (self.n_rounds or _MOST_ROUNDS) + 1):
            for _ in range(min(_BATCHES_A_ROUND, two_epochs)):
                training.step(1.0, min(1 / 4, 16 / done))
            yield done
            if effort.is_spent:
                return


_SHAPE = {
    "width": choice(64, 128, 256),
    "depth": uniform(1, 3),
    "learning_rate": loguniform(0.0007, 0.015),
    "batch_size": choice(64, 128, 256),
}


@component(
    "mlp",
    LEARNER,
    family=DENSE,
    space={**_SHAPE, "alpha": loguniform(1e-4, 3.0), "noise": choice(0.0, 0.03, 0.1, 0.3)},
)
class MLP(_Plain):
    """A perceptron, with `noise` on its inputs. Early stopping finds `n_rounds`."""

    alpha: float = 0.02
    noise: float = 0.0

    def _start(self, train: Rows, seed: int) -> Training:
        batch = min(self.batch_size, len(train.X))
        encoding = Encoding.within(Range.of(train.X), train.native)
        rates = Rates(self.learning_rate, penalty=self.alpha / batch)
        return self._training(train, encoding, rates, seed, batch=batch, noise=self.noise)


@component(
    "tabular_nn",
    LEARNER,
    family=DENSE,
    accepts_native=True,
    native_only=("embedding_dim",),
    space={
        **_SHAPE,
        "dropout": uniform(0.0, 0.4),
        "embedding_dim": loguniform(2, 16),
        "weight_decay": loguniform(1e-3, 1.0),
    },
)
class TabularNetwork(_Plain):
    """A perceptron with dropout, and an embedding for each native category column."""

    dropout: float = 0.1
    embedding_dim: int = 6
    weight_decay: float = 0.05

    def _start(self, train: Rows, seed: int) -> Training:
        return self._training(
            train,
            Encoding.within(Range.of(train.X), train.native),
            Rates(self.learning_rate, self.learning_rate * self.weight_decay, beta2=0.999),
            seed,
            batch=min(self.batch_size, len(train.X)),
            vector_size=self.embedding_dim,
            dropout=self.dropout,
        )
