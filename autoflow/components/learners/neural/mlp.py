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
from autoflow.components.learners.neural.adam import AdamParams
from autoflow.components.learners.neural.backprop import Architecture
from autoflow.components.learners.neural.inputs import Encoding
from autoflow.components.learners.neural.network import Network
from autoflow.components.learners.neural.training import Training, mean_loss, standardized
from autoflow.task.losses import Loss

_MAX_HOLDOUT_ROWS = 2_000
_INTEGER_MINIMUMS = {
    "depth": 0,
    "frequencies": 0,
    **dict.fromkeys(("n_rounds", "width", "batch_size", "embedding_dim", "max_steps"), 1),
}
_SHARES = ("dropout", "label_smoothing")


class _Network(Learner):
    """What the networks share: training in rounds, with early stopping on a holdout."""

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
        """Set `encoding_`, and return a training run that has taken no step yet."""
        raise NotImplementedError

    def _rounds(self, training: Training, budget: FitBudget) -> Iterator[int]:
        """Train, and yield each round's number as it ends."""
        raise NotImplementedError

    def _patience(self) -> int:
        """The number of rounds without improvement after which training stops."""
        return 6 + self.rounds_ // 5

    def takes(self, loss: Loss) -> bool:
        return True

    def check(self) -> None:
        for name, value in self.get_params().items():
            if value is None and getattr(type(self), name) is None:
                continue
            least, most = _INTEGER_MINIMUMS.get(name, 0), 1 if name in _SHARES else math.inf
            kind, words = (
                (Integral, "a whole number") if name in _INTEGER_MINIMUMS else (Real, "a number")
            )
            if not isinstance(value, kind) or not least <= float(value) < most:
                below = " and below 1" if name in _SHARES else ""
                raise ValueError(f"{name} is {words} of at least {least}{below}, not {value!r}.")

    def check_learnt(self) -> None:
        encoding, outputs = self.encoding_, self.link_.task.n_outputs
        self.network_.check(encoding.n_numbers, len(encoding.coded), encoding.n_vectors, outputs)

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        self.link_ = Link.of(train.target)
        training = self._start(train, budget.seed)
        if holdout:
            holdout = holdout.take(sample_rows(len(holdout.X), _MAX_HOLDOUT_ROWS, budget.seed))
            inputs, target = self.encoding_(holdout.X), standardized(holdout.target, self.link_)
        best_loss, self.rounds_ = math.inf, 0
        for round_number in self._rounds(training, budget):
            network = training.adam.average.network()
            loss = mean_loss(target, network(inputs)) if holdout else -round_number
            if loss < best_loss - 2e-4 * abs(loss) or not self.rounds_:
                best_loss, self.rounds_, best_network = loss, round_number, network
            if round_number == self.n_rounds or round_number - self.rounds_ >= self._patience():
                break
        self.network_: Network = best_network.halved()

    def infer(self, X: np.ndarray) -> np.ndarray:
        return self.link_(self.network_(self.encoding_(X)).astype(float))

    def _training(
        self,
        train: Rows,
        encoding: Encoding,
        params: AdamParams,
        seed: int,
        smoothing: float = 0.0,
        **architecture: Any,
    ) -> Training:
        self.encoding_ = encoding
        shape = Architecture(
            numbers=encoding.n_numbers,
            hidden=(self.width,) * self.depth,
            outputs=train.target.n_outputs,
            codes=len(encoding.coded),
            vectors=encoding.n_vectors,
            **architecture,
        )
        inputs, target = encoding.for_training(train.X), standardized(train.target, self.link_)
        return Training(inputs, target, shape, params, seed, smoothing)


_ROUNDS_OF_A_SCHEDULE = 16
# These are the shares of a schedule in which the learning rate rises and falls.
_WARM_UP_SHARE, _DECAY_SHARE = 0.05, 0.65
_AVERAGED_SHARE = 0.08
# Even with no time left, a schedule takes this many steps.
_MIN_STEPS = 32
_ROWS_OF_MAX_STEPS = 8_000
_SHARE_OF_TIME = 0.95
_MAX_PERIODIC = 32
# With fewer rows, quicker descent only overfits sooner.
_ROWS_TO_PRECONDITION = 2_500


@component(
    "real_mlp",
    LEARNER,
    title="neural network",
    family=DENSE,
    accepts_gaps=True,
    accepts_native=True,
    cost_parameter=("length", 1),
    space={
        "length": loguniform(0.3, 30.0),
        "width": choice(64, 96, 128, 256),
        "depth": uniform(2, 3),
        "learning_rate": loguniform(0.005, 0.03),
        "weight_decay": loguniform(0.02, 0.3),
        "dropout": uniform(0.0, 0.3),
        "frequency_scale": loguniform(0.2, 4.0),
    },
)
class RealMLP(_Network):
    """RealMLP (Holzmüller et al. 2024), a neural network, made small enough for one core.

    It scales and embeds its own inputs. `length` multiplies how long it trains.
    """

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

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        if holdout and train.target.times is not None:
            # Early stopping on later rows would pick the round whose bias happened to suit them.
            holdout = None
            # A classifier that runs its whole schedule grows far too confident.
            if train.target.n_classes:
                train, holdout = map(train.take, train.target.holdout(budget.seed, latest=False))
        super().learn(train, holdout, budget)

    def _start(self, train: Rows, seed: int) -> Training:
        encoding, continuous = Encoding.robust(train)
        rows = len(train.X)
        batch = min(self.batch_size, max(32, rows // 12))
        precondition = (
            rows >= _ROWS_TO_PRECONDITION if self.precondition is None else self.precondition
        )
        decay = self.weight_decay * min(batch / rows, 1)
        return self._training(
            train,
            encoding,
            AdamParams(self.learning_rate, decay, beta2=0.95, precondition=precondition),
            seed,
            self.label_smoothing,
            batch=batch,
            parametric=True,
            periodic=min(continuous, _MAX_PERIODIC) if self.frequencies else 0,
            periodic_size=3,
            frequencies=self.frequencies,
            frequency_scale=self.frequency_scale,
            vector_size=self.embedding_dim,
            dropout=self.dropout,
            noise=self.noise,
        )

    def _rounds(self, training: Training, budget: FitBudget) -> Iterator[int]:
        """Warm the learning rate up, then decay it to zero.

        The schedule is spread over the planned steps or the time left, whichever ends first.
        """
        steps_for_epochs = self.epochs * len(training.labels) / training.backprop.architecture.batch
        step_limit = self.max_steps * max(1, len(training.labels) / _ROWS_OF_MAX_STEPS) ** 0.6
        steps = max(round(self.length * min(step_limit, steps_for_epochs)), _MIN_STEPS)
        last = min(self.n_rounds or _ROUNDS_OF_A_SCHEDULE, _ROUNDS_OF_A_SCHEDULE)
        start, progress = time.monotonic(), 0.0
        seconds = _SHARE_OF_TIME * (budget.deadline - start) * _ROUNDS_OF_A_SCHEDULE / last
        for round_number in range(1, last + 1):
            end = round_number / _ROUNDS_OF_A_SCHEDULE
            # Dropout fades out, so that the last rounds train the very network that predicts.
            training.backprop.set_dropout(self.dropout * min(1, max(0, 1.75 - 2 * end)))
            while progress < end:
                by_time = (time.monotonic() - start) / seconds if seconds > 0 else 1
                by_steps, before = (training.adam.steps + 1) / steps, progress
                progress = max(by_steps, min(by_time, progress + 1 / _MIN_STEPS))
                middle = min((before + progress) / 2, 1)
                training.step(
                    min(middle / _WARM_UP_SHARE, 1, (1 - middle) / _DECAY_SHARE), _AVERAGED_SHARE
                )
            yield round_number

    def _patience(self) -> int:
        return _ROUNDS_OF_A_SCHEDULE // 2


_BATCHES_A_ROUND = 12
_MAX_ROUNDS = 400


class _ReluNetwork(_Network):
    """ReLU units and a constant learning rate. A round is 12 batches on a table of any size."""

    precision = np.float32

    def _rounds(self, training: Training, budget: FitBudget) -> Iterator[int]:
        two_epochs = math.ceil(2 * len(training.labels) / training.backprop.architecture.batch)
        for round_number in range(1, (self.n_rounds or _MAX_ROUNDS) + 1):
            for _ in range(min(_BATCHES_A_ROUND, two_epochs)):
                training.step(1.0, min(1 / 4, 16 / round_number))
            yield round_number
            if budget.is_spent:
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
    title="neural network",
    family=DENSE,
    space={**_SHAPE, "alpha": loguniform(1e-4, 3.0), "noise": choice(0.0, 0.03, 0.1, 0.3)},
)
class MLP(_ReluNetwork):
    """A multilayer perceptron, with `noise` on its inputs. Early stopping finds `n_rounds`."""

    alpha: float = 0.02
    noise: float = 0.0

    def _start(self, train: Rows, seed: int) -> Training:
        batch = min(self.batch_size, len(train.X))
        encoding = Encoding.within(Range.of(train.X, train.target.times), train.native)
        params = AdamParams(self.learning_rate, penalty=self.alpha / batch)
        return self._training(train, encoding, params, seed, batch=batch, noise=self.noise)


@component(
    "tabular_nn",
    LEARNER,
    title="neural network",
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
class TabularNetwork(_ReluNetwork):
    """A perceptron with dropout, and an embedding for each native category column."""

    dropout: float = 0.1
    embedding_dim: int = 6
    weight_decay: float = 0.05

    def _start(self, train: Rows, seed: int) -> Training:
        return self._training(
            train,
            Encoding.within(Range.of(train.X, train.target.times), train.native),
            AdamParams(self.learning_rate, self.learning_rate * self.weight_decay, beta2=0.999),
            seed,
            batch=min(self.batch_size, len(train.X)),
            vector_size=self.embedding_dim,
            dropout=self.dropout,
        )
