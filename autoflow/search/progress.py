"""The progress bar."""

from __future__ import annotations

from tqdm import tqdm

from autoflow.search.budget import Budget


class Progress:
    def __init__(self, budget: Budget, metric_name: str, shown: bool) -> None:
        self._budget, self._metric_name = budget, metric_name
        self._bar = tqdm(
            total=1, disable=not shown, bar_format="AutoFlow {percentage:3.0f}%|{bar:20}| {desc}"
        )
        self._drawn = -1.0

    def update(self, final: bool = False) -> None:
        budget = self._budget
        if budget.elapsed - self._drawn < 0.5 and not final:
            return
        self._drawn, ranked = budget.elapsed, budget.ledger.ranked
        # A trial that waits after its first fold is only among the previews.
        trials = max(len(budget.ledger.trials), len(budget.ledger.previews.by_key))
        done = min(1, max(budget.elapsed / budget.limits.time, trials / budget.limits.trials))
        left = f"{budget.elapsed * (1 - done) / done:.0f} s left" if done else "starting"
        best = f", best {self._metric_name} {ranked[0].score:.5g}" if ranked else ""
        clock = f"{budget.elapsed:.0f} s" if final else left
        self._bar.n = 1 if final else done
        self._bar.set_description_str(f"{clock}, {trials} trial{'s' * (trials != 1)}{best}")

    def close(self) -> None:
        self.update(final=True)
        self._bar.close()
