"""Neural networks. Their weights are averaged over training and then run in plain NumPy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autoflow.components.component import DENSE, LEARNER, choice, component, loguniform, uniform
from autoflow.components.learner import (
    Effort,
    Learner,
    Range,
    Rows,
    center_and_scale,
    from_scores,
    relative_weights,
)
from autoflow.components.step import sample_rows

_BATCHES_A_ROUND = 12
_MAX_ROUNDS = 400
_WATCHED_ROWS = 2_000


class _Network(Learner):
    """A round is 12 batches, so that its time does not grow with the table."""

    n_rounds: int | None = None
    width: int = 128
    depth: int = 2
    learning_rate: float = 0.005
    batch_size: int = 256

    rounds_parameter = "n_rounds"
    precision = np.float32

    def _train(
        self, train: Rows, rounds: Iterator[np.ndarray], effort: Effort
    ) -> Iterator[list[np.ndarray]]:
        """Train on each round's rows, and yield the weights: each layer's matrix and bias."""
        raise NotImplementedError

    def _inputs(self, X: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
        return X

    def learn(self, train: Rows, holdout: Rows | None, effort: Effort) -> None:
        self.n_classes_, self.native_ = train.target.n_classes, train.native
        self.range_ = Range.of(train.X)
        y = train.target.values
        self.center_, self.scale_ = center_and_scale(train.target)
        if holdout:
            holdout = holdout.take(sample_rows(len(holdout.X), _WATCHED_ROWS, effort.seed))
            holdout = holdout._replace(X=self._bounded(holdout.X, np.float32))
        train = train._replace(X=self._bounded(train.X, np.float32))
        average: list[np.ndarray] = []
        best, self.rounds_ = np.inf, 0
        for done, weights in enumerate(self._train(train, self._rounds(len(y), effort), effort), 1):
            share = np.float32(min(1, max(0.06, 4 / (done + 3))))
            average = [old + share * (new - old) for old, new in zip(average or weights, weights)]
            loss = self._loss(holdout, average) if holdout else -done
            if loss < best - 2e-4 * abs(loss) or done == 1:
                best, self.rounds_, self.weights_ = loss, done, average
            if done - self.rounds_ >= 6 + self.rounds_ // 5 or effort.is_spent:
                break

    def infer(self, X: np.ndarray) -> np.ndarray:
        return self._forward(self._bounded(X), self.weights_)

    def _bounded(self, X: np.ndarray, dtype: type = float) -> np.ndarray:
        bounded = self.range_.for_training(X, dtype)
        for at, levels in self.native_.items():
            bounded[:, at] = np.nan_to_num(X[:, at], nan=levels)
        return bounded

    def _labels(self, train: Rows) -> np.ndarray:
        y = train.target.values
        return y if self.n_classes_ else ((y - self.center_) / self.scale_).astype(np.float32)

    def _rounds(self, rows: int, effort: Effort) -> Iterator[np.ndarray]:
        random = np.random.default_rng(effort.seed)
        size = min(_BATCHES_A_ROUND * self.batch_size, 2 * rows)
        waiting = np.empty(0, int)
        for _ in range(self.n_rounds or _MAX_ROUNDS):
            while len(waiting) < size:
                waiting = np.append(waiting, random.permutation(rows))
            yield waiting[:size]
            waiting = waiting[size:]

    def _forward(self, X: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
        hidden = self._inputs(X, weights)
        for layer in range(self.depth + 1):
            hidden = np.maximum(hidden, 0, out=hidden) if layer else hidden
            hidden = hidden @ weights[2 * layer].astype(hidden.dtype, copy=False)
            hidden += weights[2 * layer + 1]
        return from_scores(hidden.astype(float) * self.scale_ + self.center_, self.n_classes_)

    def _loss(self, rows: Rows, weights: list[np.ndarray]) -> float:
        predicted, y = self._forward(rows.X, weights), rows.target.values
        losses = (
            -np.log(predicted[np.arange(len(y)), y] + 1e-7)
            if self.n_classes_
            else (predicted[:, 0] - y) ** 2
        )
        return float(
            np.mean(losses if rows.target.weights is None else losses * rows.target.weights)
        )


SHAPE = {
    "width": choice(64, 128, 256),
    "depth": uniform(1, 3),
    "learning_rate": loguniform(0.0007, 0.015),
    "batch_size": choice(64, 128, 256),
}


@component(
    "mlp",
    LEARNER,
    family=DENSE,
    space={**SHAPE, "alpha": loguniform(1e-4, 3.0), "noise": choice(0.0, 0.03, 0.1, 0.3)},
)
class MLP(_Network):
    """scikit-learn's perceptron, with `noise` on its inputs. Early stopping finds `n_rounds`."""

    alpha: float = 0.02
    noise: float = 0.0

    def _train(
        self, train: Rows, rounds: Iterator[np.ndarray], effort: Effort
    ) -> Iterator[list[np.ndarray]]:
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        model = (MLPClassifier if self.n_classes_ else MLPRegressor)(
            hidden_layer_sizes=(self.width,) * self.depth,
            alpha=self.alpha,
            learning_rate_init=self.learning_rate,
            batch_size=min(self.batch_size, len(train.X)),
            beta_2=0.99,
            shuffle=False,
            random_state=effort.seed,
        )
        y, weights = self._labels(train), relative_weights(train.target)
        random = np.random.default_rng(effort.seed)
        options: dict[str, Any] = {"classes": np.arange(self.n_classes_)} if self.n_classes_ else {}
        for rows in rounds:
            X = train.X[rows]
            if self.noise:
                X += (random.random(X.shape, np.float32) - 0.5) * np.float32(self.noise * 12**0.5)
            model.partial_fit(
                X, y[rows], None if weights is None else weights[rows] + 1e-6, **options
            )
            options = {}
            yield [array for layer in zip(model.coefs_, model.intercepts_) for array in layer]


@component(
    "tabular_nn",
    LEARNER,
    family=DENSE,
    accepts_native=True,
    extra="torch",
    space={
        **SHAPE,
        "dropout": uniform(0.0, 0.4),
        "embedding_dim": loguniform(2, 16),
        "weight_decay": loguniform(1e-3, 1.0),
    },
)
class TabularNetwork(_Network):
    """A PyTorch network with an embedding for each native category column."""

    dropout: float = 0.1
    embedding_dim: int = 6
    weight_decay: float = 0.05

    def _inputs(self, X: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
        tables = weights[2 * self.depth + 2 :]
        vectors = [table[X[:, at].astype(int)] for at, table in zip(self.native_, tables)]
        return np.hstack([np.delete(X, list(self.native_), axis=1), *vectors])

    def _train(
        self, train: Rows, rounds: Iterator[np.ndarray], effort: Effort
    ) -> Iterator[list[np.ndarray]]:
        import torch
        from torch import nn

        numbers = torch.from_numpy(np.delete(train.X, list(train.native), axis=1))
        codes = torch.from_numpy(train.X[:, list(train.native)]).long()
        y, weights = torch.from_numpy(self._labels(train)), relative_weights(train.target)
        weight = torch.ones(len(y)) if weights is None else torch.from_numpy(weights).float()
        loss_of = (
            nn.CrossEntropyLoss(reduction="none")
            if self.n_classes_
            else nn.MSELoss(reduction="none")
        )
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(effort.seed)
            tables = [
                nn.Embedding(levels + 1, self.embedding_dim) for levels in train.native.values()
            ]
            for table in tables:
                nn.init.normal_(table.weight, std=0.1)
            sizes = [
                numbers.shape[1] + len(tables) * self.embedding_dim,
                *[self.width] * self.depth,
            ]
            layers = [nn.Linear(*pair) for pair in zip(sizes, [*sizes[1:], self.n_classes_ or 1])]
            parameters = nn.ModuleList(layers + tables).parameters()
            optimizer = torch.optim.AdamW(
                parameters, self.learning_rate, weight_decay=self.weight_decay, fused=True
            )
            for rows in rounds:
                for batch in torch.from_numpy(rows).split(self.batch_size):
                    vectors = [table(codes[batch, at]) for at, table in enumerate(tables)]
                    hidden = torch.cat([numbers[batch], *vectors], dim=1)
                    for layer in layers[:-1]:
                        hidden = nn.functional.dropout(layer(hidden).relu(), self.dropout)
                    optimizer.zero_grad()
                    (
                        loss_of(layers[-1](hidden).squeeze(1), y[batch]) * weight[batch]
                    ).mean().backward()
                    optimizer.step()
                tensors = [tensor for layer in layers for tensor in (layer.weight.T, layer.bias)]
                yield [tensor.detach().numpy() for tensor in tensors + [t.weight for t in tables]]
