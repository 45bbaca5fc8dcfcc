"""One value that says which rows may be trained on when others are scored."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

# Positions of rows: those to train on, and those to score.
Split = tuple[np.ndarray, np.ndarray]

# Rows in time order are resampled as this many periods.
_PERIODS = 6
# A model is trained and scored as if this share of the small entities were new.
NEW_ENTITY_SHARE = 1 / 3


@dataclass(frozen=True, eq=False)
class Validation:
    """How the rows depend on each other. Every split of rows into two sides asks this value.

    Each array has shape (rows,). With none of them, the rows are independent and are shuffled.
    `autoflow.task.splits.outer_folds` makes the search's folds from it.
    """

    # The time at which each row is predicted. Dates are in seconds.
    times: np.ndarray | None = None
    # How long after its time a row's outcome is known, in the units of `times`.
    gap: float = 0.0
    # Codes from 0 of the user's `groups`. No group is ever on both sides of a fold.
    groups: np.ndarray | None = None
    # Codes from 0 of a repeated entity, such as a customer. New rows may be of known entities.
    entities: np.ndarray | None = None
    # The share of the entities that are held out whole, so that they stand for new ones.
    new_share: float = 0.0
    # Without `times`: a column of dates, along which later rows are scored once, after the search.
    dates: np.ndarray | None = None
    # For a forecast: codes from 0 of the series, whose rows are resampled together.
    series: np.ndarray | None = None
    # For a forecast: the outer folds, one for each origin. Members are then refitted on all rows.
    backtests: tuple[Split, ...] = ()

    def take(self, rows: np.ndarray) -> Validation:
        """Return the validation of these rows. It has no backtests, whose positions are of all."""
        arrays = {name: v[rows] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, backtests=(), **arrays)

    @property
    def clusters(self) -> np.ndarray | None:
        """The codes of rows that belong together: the groups, or entities that may be new."""
        return self.entities if self.groups is None and self.new_share else self.groups

    def known_before(self, time: float) -> np.ndarray:
        """Return a mask of the rows that a model which predicts at `time` may have learnt from."""
        assert self.times is not None
        return (self.times < time) & (self.times + self.gap <= time)

    def units(self, rows: int) -> np.ndarray:
        """Return a code from 0 for each row. Rows with one code are resampled together.

        The errors of one period go together, and so do those of one group or entity.
        """
        if self.series is not None:
            return np.unique(self.series, return_inverse=True)[1]
        if self.times is not None:
            edges = np.quantile(self.times, np.arange(1, _PERIODS) / _PERIODS)
            return edges.searchsorted(self.times)
        if self.clusters is not None:
            return np.unique(self.clusters, return_inverse=True)[1]
        return np.arange(rows)

    def parts(self, rows: int, count: int = 3) -> list[Split]:
        """Return splits that hold out each row once, to cross-fit a model of few parameters.

        A period, a group or an entity stays in one part, if there are enough of them.
        """
        positions = np.arange(rows)
        part = positions % count
        if self.times is not None:
            part[np.argsort(self.times, kind="stable")] = positions * count // rows
        elif (units := self.units(rows)).max(initial=0) + 1 >= count:
            part = units % count
        return [(positions[part != at], positions[part == at]) for at in range(count)]

    def deal(self, y: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """Return each row's part among `count`, with about the same mean of `y` in each part.

        It needs `clusters`. Each group goes to one part, and so does `new_share` of the entities.
        The other entities' rows are dealt out singly, so a part holds both new and known ones.
        """
        assert self.clusters is not None
        singly = self.clusters.max() + 1 + np.arange(len(y))
        share = self.new_share if self.groups is None else 1.0
        is_whole = drawn_clusters(self.clusters, y, share, random)
        units = np.unique(np.where(is_whole, self.clusters, singly), return_inverse=True)[1]
        sizes = np.bincount(units)
        order = np.lexsort((random.random(len(sizes)), np.bincount(units, y) / sizes, sizes > 1))
        return ((np.argsort(order) + random.integers(count)) % count)[units]

    def holdout(
        self, rows: int, share: float, random: np.random.Generator, latest: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return masks of the rows to train on, and of about `share` of them to stop early on.

        Rows in time order hold out the latest, unless `latest` is False. The rows within the gap
        before those are on neither side. Otherwise, whole groups or entities are held out.
        """
        if latest and self.times is not None:
            held = self.times > np.quantile(self.times, 1 - share)
            held = held if held.any() else self.times == self.times.max()
            known = self.known_before(self.times[held].min())
            return (known if known.any() else ~held), held
        held = random.random(rows) < share
        if self.clusters is not None:
            distinct, codes = np.unique(self.clusters, return_inverse=True)
            if len(distinct) > 1:
                held = random.permutation(len(distinct))[codes] < max(1, share * len(distinct))
        return ~held, held


def drawn_clusters(
    clusters: np.ndarray, y: np.ndarray, share: float, random: np.random.Generator
) -> np.ndarray:
    """Return a mask of the rows of `share` of the clusters, drawn evenly along their mean `y`."""
    codes = np.unique(clusters, return_inverse=True)[1]
    means = np.bincount(codes, y) / np.bincount(codes)
    places = np.argsort(np.lexsort((random.random(len(means)), means)))
    return ((places * share + random.random()) % 1 < share)[codes]
