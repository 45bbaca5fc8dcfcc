"""Neural networks, trained and run in NumPy. Each keeps a running average of its weights."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np

from autoflow.components.adam import Rates
from autoflow.components.backprop import Design
from autoflow.components.component import DENSE, LEARNER, choice, component, loguniform, uniform
from autoflow.components.learner import Effort, Learner, Link, Range, Rows
from autoflow.components.network import Network
from autoflow.components.network_inputs import Encoding
from autoflow.components.network_training import Training, in_units, mean_loss
from autoflow.components.step import sample_rows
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

    def _rounds(self, training: Training, effort: Effort) -> Iterator[int]:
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

    def learn(self, train: Rows, holdout: Rows | None, effort: Effort) -> None:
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
# Even with no time left, a schedule takes this many steps.
_LEAST_STEPS = 32
_SHARE_OF_TIME = 0.95
R = dict(mp=32, ps=3, warm=0.05, mem=0.06, pat=6, b1=0.9, b2=0.95, anneal=1, flat=0, bdiv=8)


@component(
    "real_mlp",
    LEARNER,
    family=DENSE,
    accepts_gaps=True,
    accepts_native=True,
    space={
        "width": choice(48, 64, 96, 128, 192),
        "depth": uniform(2, 3),
        "learning_rate": loguniform(0.005, 0.03),
        "weight_decay": loguniform(0.01, 0.3),
        "dropout": uniform(0.0, 0.3),
        "frequency_scale": loguniform(0.3, 6.0),
    },
)
class RealMLP(_Network):
    """RealMLP (Holzmüller et al. 2024) for one core: it scales and embeds its own inputs."""

    width: int = 96
    learning_rate: float = 0.014
    epochs: float = 40
    max_steps: int = 1000
    weight_decay: float = 0.06
    dropout: float = 0.05
    noise: float = 0.0
    label_smoothing: float = 0.0
    frequencies: int = 8
    frequency_scale: float = 1.5
    embedding_dim: int = 6
    precondition: bool | None = None

    def _start(self, train: Rows, seed: int) -> Training:
        encoding, rich = Encoding.robust(train)
        rows = len(train.X)
        batch = min(self.batch_size, max(32, rows // R["bdiv"]))
        turns = rows >= 2_500 if self.precondition is None else self.precondition
        rates = Rates(
            self.learning_rate,
            self.weight_decay * batch / rows,
            beta1=R["b1"],
            beta2=R["b2"],
            turns=turns,
        )
        return self._training(
            train,
            encoding,
            rates,
            seed,
            self.label_smoothing,
            batch=batch,
            parametric=True,
            periodic=min(rich, R["mp"]) if self.frequencies else 0,
            periodic_size=R["ps"],
            frequencies=self.frequencies,
            frequency_scale=self.frequency_scale,
            vector_size=self.embedding_dim,
            dropout=self.dropout,
            noise=self.noise,
        )

    def _rounds(self, training: Training, effort: Effort) -> Iterator[int]:
        """The rate rises and falls to nothing, over the steps or the time, whichever is shorter."""
        wanted = self.epochs * len(training.labels) / training.backprop.design.batch
        steps = max(min(self.max_steps, round(wanted)), _LEAST_STEPS)
        last = min(self.n_rounds or _ROUNDS_OF_A_SCHEDULE, _ROUNDS_OF_A_SCHEDULE)
        start = time.monotonic()
        seconds = _SHARE_OF_TIME * (effort.deadline - start) * _ROUNDS_OF_A_SCHEDULE / last
        progress = 0.0
        for done in range(1, last + 1):
            end = done / _ROUNDS_OF_A_SCHEDULE
            if R["anneal"]:
                training.backprop.drop(self.dropout * min(1, max(0, 1.75 - 2 * end)))
            while progress < end:
                by_time = (time.monotonic() - start) / seconds if seconds > 0 else 1
                by_steps = (training.adam.steps + 1) / steps
                before = progress
                progress = max(by_steps, min(by_time, progress + 1 / _LEAST_STEPS))
                middle = min((before + progress) / 2, 1)
                training.step(
                    min(middle / R["warm"], 1, (1 - middle) / (1 - R["warm"] - R["flat"])), R["mem"]
                )
            yield done

    def _patience(self) -> int:
        return R["pat"]


_BATCHES_A_ROUND = 12
_MOST_ROUNDS = 400


class _Plain(_Network):
    """Rectified units and a steady rate. A round is 12 batches, however long the table is."""

    precision = np.float32

    def _rounds(self, training: Training, effort: Effort) -> Iterator[int]:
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
