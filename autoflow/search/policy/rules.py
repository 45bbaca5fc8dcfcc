"""The policy's numbers. A gain is a share of the loss; other shares are of all the core time."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    # Sharing out the time.
    # One trial's most, so that the ensemble has several members...
    trial_share: float = 0.2
    # ...unless the table is so large that one good model is the best use of the time.
    lone_trial_share: float = 0.7
    # New workflows come before the best ones' other folds for this long...
    exploring_share: float = 0.45
    # ...or until only so many trials as dear as the leader could still be finished.
    members_to_finish: float = 2.3
    # Of the time that is left, what work may plan on. Estimates err, and results must travel.
    safe_share: float = 0.85
    # A fold is taken to hang after so many times its share, and this grace.
    stall_factor: float = 2.0
    stall_seconds: float = 3.0

    # Judging a trial by its first folds.
    # They hold about so many rows, to tell trials apart, but are at most this share of all folds.
    judged_rows: int = 600
    judged_share: float = 0.35
    # Below this gain a trial is pruned.
    least_gain: float = 3e-4
    # What a trial as good as the leader is taken to add, even if few rows do not show it.
    gain_of_an_equal: float = 0.002
    # The share by which one period's loss may mislead about another's, however many rows it has.
    noise_of_a_period: float = 0.3
    # Added to a cost when gains are compared, so that being cheap is not enough to go first.
    overhead_of_continuing: float = 0.2
    overhead_of_starting: float = 0.03

    # Fitting a dear trial into its share.
    # Boosting and networks learn up to so many times faster, or with time to spare, slower.
    most_speed_up: float = 3.0
    # A learner that stops at its deadline is still of use at so many times its share.
    overrun_in_rounds: float = 2.5
    # Learners that need categories spread out hold several copies of such wide rows.
    most_dense_cells: int = 12_000_000
    # Fewer rows than this save little time.
    least_rows: int = 5_000

    # The order of the portfolio.
    # Gains on other tables are drawn toward this.
    usual_gain: float = 0.005
    # Steps that beat the first learner's defaults by this much are tried with the other learners.
    margin_to_lend: float = 0.01
    # A learner whose best loss is so far above the leader's promises half as much...
    lag_to_halve: float = 0.07
    # ...and one that is yet to be seen is taken to be this far above.
    lag_of_the_untried: float = 0.02
    # A member of this weight is tried again if it can learn for at least so many times as long...
    weight_to_lengthen: float = 0.15
    least_lengthening: float = 1.8
    # ...which is taken to gain this, times its weight.
    gain_of_lengthening: float = 0.008

    # After the portfolio.
    # A space with no more candidates than this has each tried once before anything else.
    small_space: int = 8
    # The shares of proposals that are wholly TPE's, and that change an edge of a member.
    fresh_share: float = 0.12
    new_edge_share: float = 0.43
    # How many of TPE's, and then of random ones, may be old or too dear before the search gives up.
    guided_attempts: int = 6
    random_attempts: int = 40

    # Keeping and finishing.
    # Beside the blend's members, the models of so many are kept: in all, and of each learner.
    kept_trials: int = 14
    kept_of_a_learner: int = 2
    kept_bytes: int = 600_000_000
    # Seconds to build the model: at least, for each out-of-fold cell, and for each member's byte.
    assembly_seconds: tuple[float, float, float] = (0.4, 2e-5, 4e-8)
    # Kept for the gate: this share of the time, up to so many seconds in all and a row.
    share_for_gate: float = 0.02
    gate_seconds: tuple[float, float] = (4.0, 2e-4)
    # A fit on all rows takes so many times a fold's.
    refit_factor: float = 1.4
    # The share of the time that `best_workflow_` may have for it, where the members need none.
    share_for_best_refit: float = 0.08
