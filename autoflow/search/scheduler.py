"""Keeps every worker busy with folds of trials that can finish, and kills those that go wrong."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import Any, NamedTuple

from autoflow.components.component import BOOSTING, FORESTS
from autoflow.search.attempt import Attempt
from autoflow.search.budget import Budget
from autoflow.search.costs import Costs
from autoflow.search.job import Failure, Task
from autoflow.search.pools import Pool, Slot
from autoflow.search.proposal import Proposal
from autoflow.search.proposer import Proposer
from autoflow.search.trial import FAILED, PRUNED, STOPPED, Choice, Trial
from autoflow.task.metric import Metric

_WATCH_SECONDS = 0.05
# Learners other than boosting hold several dense copies of their rows.
_MOST_DENSE_CELLS = 25_000_000
_LEAST_THINNED_ROWS = 5_000
# Boosting gains for longer on many rows, and being cut short costs more than learning too fast.
_MANY_ROWS, _MORE_ROUNDS = 50_000, 2.5
# Shares of all the time. A trial this cheap runs on without a pause, and so does the first.
_CHEAP, _CHEAP_FOR_THE_FIRST = 0.006, 0.05
_LEAST_GAIN = 3e-4
_STAGES = 3
# Scouting ends early enough to finish about so many trials as dear as the best.
_LEAST_MEMBERS = 2.3
# A forest's later trees add little, so it gets only this part of a trial's share.
_FOR_A_FOREST = 0.5


class _Running(NamedTuple):
    attempt: Attempt
    fold: int
    slot: Slot
    started: float


class Scheduler:
    def __init__(
        self,
        pool: Pool,
        proposer: Proposer,
        budget: Budget,
        costs: Costs,
        metric: Metric,
        threads: int,
        worker_bytes: float,
        unavoidable: set[Choice],
        on_trial: Callable[[Trial], None],
    ) -> None:
        self._pool, self._proposer, self._budget, self._costs = pool, proposer, budget, costs
        self._metric, self._threads, self._worker_bytes = metric, threads, worker_bytes
        self._unavoidable, self._on_trial = unavoidable, on_trial
        self._ledger, self._limits = budget.ledger, budget.limits
        # In the order in which they began.
        self._attempts: list[Attempt] = []
        self._running: dict[Future[Any], _Running] = {}
        self._out_of_ideas = False
        self._watched = 0.0

    @property
    def busy(self) -> list[Slot]:
        return [task.slot for future, task in self._running.items() if not future.done()]

    def run(self, on_tick: Callable[[], None]) -> None:
        while self._budget.left > 0:
            self._dispatch()
            if not self._attempts and not self._may_begin():
                break
            self._collect()
            on_tick()

    def wind_up(self) -> None:
        """Record what the trials under way have got so far."""
        self._collect(0)
        while self._attempts:
            attempt = self._attempts.pop(0)
            if attempt.fits or attempt.trial.status:
                self._tell(attempt)

    def _dispatch(self) -> None:
        taken = [task.slot for task in self._running.values()]
        for position, slot in enumerate(self._pool.ready()):
            if slot not in taken and (attempt := self._next_attempt()):
                # A worker that gets the same folds again has their steps in its cache.
                fold = min(attempt.waiting, key=lambda f: (f - position) % self._pool.size)
                task, started = self._task(attempt, fold), time.monotonic()
                attempt.waiting.remove(fold)
                attempt.running += 1
                self._running[slot.submit(task)] = _Running(attempt, fold, slot, started)

    def _next_attempt(self) -> Attempt | None:
        for attempt in self._attempts:
            if attempt.waiting and self._ledger.ranked and not self._can_finish(attempt):
                attempt.end(STOPPED)
            if attempt.waiting:
                return attempt
        if not self._goes_on_scouting() and (resumed := self._resume_the_best()):
            return resumed
        self._tell_finished()
        if not self._may_begin():
            return None
        proposal = self._proposer.propose(self._admit)
        if proposal is None:
            self._out_of_ideas = True
            return None
        self._attempts.append(self._attempt(proposal))
        return self._attempts[-1]

    def _attempt(self, proposal: Proposal) -> Attempt:
        budget, origin, pause_above = self._budget, proposal.trial.origin, math.inf
        if budget.scouts and origin != "default":
            share = _CHEAP if self._ledger.ranked or self._attempts else _CHEAP_FOR_THE_FIRST
            pause_above = share * budget.core_seconds / self._ledger.plan.first
        # The portfolio's entries differ in kind, so a cheap one is worth all its folds.
        is_cheap = not self._limits.is_timed or proposal.seconds < 0.03 * budget.fold_seconds
        may_prune = origin not in ("portfolio", "default") or not is_cheap
        # Near the end, folds that waited for the verdict on the first would come too late.
        may_prune &= budget.scouts or _STAGES * proposal.seconds < budget.left
        return Attempt(proposal, self._ledger, self._metric, may_prune, pause_above)

    def _goes_on_scouting(self) -> bool:
        if not (self._budget.is_scouting and self._proposer.has_agenda and self._may_begin()):
            return False
        previews = self._ledger.previews.by_key
        paused = (attempt for attempt in self._attempts if attempt.is_paused)
        best = min(paused, key=lambda attempt: previews[attempt.trial.key].loss, default=None)
        return not best or self._room() > _LEAST_MEMBERS * best.folds_to_rank * best.fold_seconds

    def _resume_the_best(self) -> Attempt | None:
        """The paused trial that adds most to the blend for its time. If none does, all end."""
        paused = [attempt for attempt in self._attempts if attempt.is_paused]
        if not paused:
            return None
        ledger, room = self._ledger, self._room()
        members = [ledger.trials[number] for number in ledger.weights]
        members += [
            a.trial for a in self._attempts if not a.is_paused and len(a.fits) + a.running > 1
        ]
        worths = {}
        for attempt, gain in zip(paused, ledger.previews.gains([a.trial for a in paused], members)):
            seconds = attempt.folds_to_rank * attempt.fold_seconds
            if not members or (gain > _LEAST_GAIN and seconds < room and self._can_finish(attempt)):
                late = 1e-6 if seconds > room else 1
                worths[attempt] = late * gain / (seconds + 0.2 * abs(room))
        if worths:
            best = max(worths, key=worths.__getitem__)
            best.resume()
            return best
        for attempt in paused:
            attempt.end(PRUNED)
        return None

    def _room(self) -> float:
        """Core seconds that no trial under way has a claim on."""
        queued = sum(a.folds_to_rank * a.fold_seconds for a in self._attempts if not a.is_paused)
        return self._budget.left * self._budget.workers - queued

    def _may_begin(self) -> bool:
        has_room = self._limits.is_timed or len(self._attempts) < self._budget.workers
        begun = len(self._ledger.trials) + len(self._attempts)
        return has_room and begun < self._limits.trials and not self._out_of_ideas

    def _admit(self, proposal: Proposal) -> Proposal | None:
        """Fit a trial into its share of the time, by faster learning or fewer rows, or refuse."""
        budget, shape, trial = self._budget, self._costs.shape, proposal.trial
        if trial.family != BOOSTING and shape.rows * shape.width > _MOST_DENSE_CELLS:
            trial.train_rows = trial.train_rows or _MOST_DENSE_CELLS // shape.width
        if not self._limits.is_timed:
            return proposal
        room = self._room() - self._costs.setup_seconds(trial) * budget.workers
        share = min(budget.fold_seconds, 0.8 * room / max(self._ledger.plan.first, budget.workers))
        is_needed = not self._ledger.ranked and not self._attempts
        if share <= 0:
            return proposal if is_needed else None
        needed = proposal.seconds * (_MORE_ROUNDS if shape.rows > _MANY_ROWS else 1)
        if needed > share:
            proposal = self._proposer.hastened(proposal, needed / share)
        over, rows = proposal.seconds / share, trial.train_rows or shape.rows
        # Late in the search, a thinned trial would only lose to those that had all the rows.
        may_thin = is_needed or (over < 6 and not budget.scouts)
        if over > 2 and rows / over > _LEAST_THINNED_ROWS and may_thin:
            proposal.trial.train_rows = int(1.5 * rows / over)
        elif over > (2 if trial.works_in_rounds else 1.2) and not is_needed:
            # A user's own candidate gets its turn: its cost is only a guess.
            return None if self._ledger.is_proven(trial) else replace(proposal, seconds=share)
        proposal.seconds = min(proposal.seconds, share)
        return proposal

    def _can_finish(self, attempt: Attempt) -> bool:
        waves = max(1, attempt.folds_to_rank / self._budget.workers)
        return (
            waves * attempt.fold_seconds * (0.6 if attempt.trial.works_in_rounds else 1)
            < self._budget.left
        )

    def _task(self, attempt: Attempt, fold: int) -> Task:
        budget, trial = self._budget, attempt.trial
        waves = max(1, math.ceil(attempt.folds_to_rank / budget.workers))
        # A learner that stops at its deadline has still to predict, and to send its model.
        seconds = 0.85 * budget.left / waves - attempt.predict_seconds
        share = budget.fold_seconds
        if trial.family == FORESTS and self._ledger.previews.by_key and budget.scouts:
            share *= _FOR_A_FOREST
        return Task(attempt.payload, fold, trial.train_rows, self._threads, share, seconds)

    def _collect(self, timeout: float = _WATCH_SECONDS) -> None:
        if not self._running:
            time.sleep(timeout / 10)
        done = wait(self._running, timeout, FIRST_COMPLETED).done
        for future in [future for future in self._running if future in done]:
            task = self._release(future)
            if (error := future.exception()) is None:
                task.attempt.record(task.fold, future.result())
                if self._limits.is_timed and task.attempt.fits:
                    self._proposer.preview(task.attempt.proposal, task.attempt.fold_seconds)
            else:
                task.slot.restart()
                task.attempt.record(task.fold, Failure(_cause_of_death(error), fatal=True))
        if time.monotonic() - self._watched > _WATCH_SECONDS:
            self._watched = time.monotonic()
            for future, task in list(self._running.items()):
                if not future.done() and (verdict := self._verdict(task)):
                    self._release(future).slot.restart()
                    task.attempt.end(*verdict)
        self._tell_finished()

    def _release(self, future: Future[Any]) -> _Running:
        task = self._running.pop(future)
        task.attempt.running -= 1
        task.attempt.spent += time.monotonic() - task.started
        return task

    def _verdict(self, task: _Running) -> tuple[str, Failure] | None:
        """Why a running fold must be killed, if it must."""
        attempt, budget = task.attempt, self._budget
        trial, elapsed = attempt.trial, time.monotonic() - task.started
        if task.slot.used_bytes() > self._worker_bytes:
            limit = f"{self._worker_bytes / 2**20:,.0f} MB"
            return FAILED, Failure(
                f"MemoryError: its worker went over the memory_limit of {limit}.", True
            )
        if elapsed + attempt.spent / budget.workers > self._limits.trial_time:
            return FAILED, Failure(
                f"TimeoutError: it ran past the trial_time_limit of {self._limits.trial_time:g} s.",
                True,
            )
        if math.isfinite(self._limits.trial_time) or elapsed < budget.kill_after(
            self._costs.setup_seconds(trial)
        ):
            return None
        if trial.foreign_choices - self._unavoidable:
            message = f"TimeoutError: a fold was killed after {elapsed:.0f} s, far past its share."
            return FAILED, Failure(message + " Raise time_limit, or set trial_time_limit.", True)
        return (STOPPED, Failure("", True)) if self._ledger.ranked else None

    def _tell_finished(self) -> None:
        if self._limits.is_timed:
            for attempt in [attempt for attempt in self._attempts if attempt.is_over]:
                self._attempts.remove(attempt)
                self._tell(attempt)
        # With no clock, a trial is told only when the next waits for it, and so always at the
        # same point of the search.
        while self._attempts and self._attempts[0].is_over and not self._may_begin():
            self._tell(self._attempts.pop(0))

    def _tell(self, attempt: Attempt) -> None:
        attempt.close()
        self._on_trial(attempt.trial)
        self._proposer.tell(attempt.proposal)
        self._out_of_ideas = False


def _cause_of_death(error: BaseException) -> str:
    codes = re.search(r"exit codes of the workers are \{(.*)\}", str(error))
    cause = f"exit code {codes[1]}" if codes else str(error).strip().partition("\n")[0]
    return f"Its worker process crashed or was killed: {cause}."
