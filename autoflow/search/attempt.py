"""A trial that is under way. Its folds run in stages, and it may be dropped after each."""

from __future__ import annotations

import math
import statistics

import numpy as np

from autoflow import pickling
from autoflow.search.folds import FoldPlan
from autoflow.search.job import Failure
from autoflow.search.ledger import Ledger
from autoflow.search.proposal import Proposal
from autoflow.search.trial import COMPLETE, FAILED, PRUNED, STOPPED
from autoflow.task.metric import Metric
from autoflow.workflow.fitter import Fit


class Attempt:
    """If its first fold takes over `pause_above` seconds, it waits to be resumed or ended."""

    def __init__(
        self,
        proposal: Proposal,
        ledger: Ledger,
        metric: Metric,
        may_prune: bool,
        pause_above: float = math.inf,
    ) -> None:
        self.proposal, self.trial = proposal, proposal.trial
        self.metric, self.ledger = metric, ledger
        self.plan: FoldPlan = ledger.plan
        self.payload = pickling.dumps(self.trial.workflow)
        self.standing = ledger.standing()
        self.may_prune = may_prune and self.standing.is_a_field
        self._pause_above, self.is_paused = pause_above, False
        self.fits: dict[int, Fit] = {}
        self.running = 0
        # Seconds that its finished tasks took, as the scheduler saw them.
        self.spent = 0.0
        first = self.plan.first
        # Code that has never run is tried on one worker, so that a hang cannot take them all.
        starts_alone = math.isfinite(pause_above) or not ledger.is_proven(self.trial)
        ends = {1} if self.may_prune or starts_alone else set()
        ends |= {math.ceil(0.35 * first)} if self.may_prune else set()
        self._ends = sorted({*ends, first, len(self.plan.cuts)})
        self.waiting = list(range(self._ends.pop(0)))

    @property
    def is_over(self) -> bool:
        return not self.waiting and not self.running and not self.is_paused

    @property
    def folds_to_rank(self) -> int:
        """How many folds have still to start before it can be ranked."""
        return 0 if self.trial.status else max(0, self.plan.first - len(self.fits) - self.running)

    @property
    def fold_seconds(self) -> float:
        """Measured, once a fold is done."""
        times = [fit.fold_time for fit in self.fits.values()]
        return statistics.mean(times) if times else self.proposal.seconds

    @property
    def predict_seconds(self) -> float:
        return max((fit.predict_time for fit in self.fits.values()), default=0.0)

    def record(self, fold: int, result: Fit | Failure) -> None:
        if isinstance(result, Failure):
            self.end(FAILED, result)
            return
        trial = self.trial
        assert result.predicted is not None
        self.fits[fold], trial.predicted[fold] = result, result.predicted
        if fold < self.plan.first:
            trial.fold_scores[fold] = self.metric(result.predicted, self.plan.cuts[fold].valid)
        if self.is_over and not trial.status and self._ends:
            self._next_stage()

    def resume(self) -> None:
        self.is_paused = False
        self.waiting = list(range(len(self.fits), self._ends.pop(0)))

    def end(self, status: str, failure: Failure | None = None) -> None:
        self.waiting, self.is_paused = [], False
        if self.trial.status != FAILED:
            self.trial.status = status
            self.trial.error, self.trial.fatal = failure or ("", False)

    def close(self) -> None:
        """Sum up in the trial."""
        trial, first = self.trial, self.plan.first
        trial.fold_scores = dict(sorted(trial.fold_scores.items()))
        if trial.status != FAILED and len(trial.fold_scores) == first:
            self._score()
        trial.fit_time = (
            sum(fit.fit_time for fit in self.fits.values()) if self.fits else self.spent
        )
        if trial.status == FAILED:
            trial.fold_scores, trial.predicted = {}, {}
            return
        trial.status = trial.status or STOPPED
        whole = len(self.fits) == len(self.plan.cuts)
        fits = {fold: fit for fold, fit in sorted(self.fits.items()) if whole or fold < first}
        if not fits:
            return
        trial.models = {fold: fit.model for fold, fit in fits.items()}
        trial.predict_time = sum(fit.predict_time for fit in fits.values())
        trial.fold_time = self.fold_seconds
        trial.one_row_time = min(fit.one_row_time for fit in fits.values())
        rows = len(self.plan.rows(fits))
        trial.time_per_row = max(trial.predict_time - len(fits) * trial.one_row_time, 0) / rows
        if rounds := [fit.rounds for fit in fits.values() if fit.rounds]:
            trial.rounds = round(statistics.median(rounds))

    def _next_stage(self) -> None:
        done = len(self.fits)
        if done == self.plan.first:
            # Only a likely member is worth a repeat.
            if not self.ledger.is_promising(self.trial, self.standing, top=0.1):
                return
        elif done == 1 and self.may_prune and self.standing.has_twin_of(self.trial):
            self.end(PRUNED)
            return
        elif done == 1 and self.fold_seconds > self._pause_above:
            self.is_paused = True
            return
        elif self.may_prune and not self.ledger.is_promising(
            self.trial, self.standing, top=0.5 if done == 1 else 0.25
        ):
            self.end(PRUNED)
            return
        self.resume()

    def _score(self) -> None:
        """The mean over the folds or, if one cannot be scored alone, the score of them all."""
        trial, folds = self.trial, range(self.plan.first)
        trial.status, trial.score = COMPLETE, float(np.mean(list(trial.fold_scores.values())))
        if math.isfinite(trial.score):
            return
        try:
            predicted = np.concatenate([trial.predicted[fold] for fold in folds])
            trial.score = self.metric.strictly(predicted, self.plan.rows(folds))
            if not math.isfinite(trial.score):
                raise ValueError(f"it gave {trial.score}.")
        except (ValueError, ZeroDivisionError) as error:
            trial.score = math.nan
            self.end(FAILED, Failure(f"The metric {self.metric.name} could not score it: {error}"))
