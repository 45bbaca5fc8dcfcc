"""The numbers that the policy decides by.

A gain is a relative decrease of the ensemble's loss. A share is of the whole budget in core
seconds, unless its comment says otherwise.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    # Sharing out the time.
    # One trial may take this share, so that the ensemble has several members.
    trial_share: float = 0.2
    # It may take up to this share if the table is so large that one good model needs it.
    lone_trial_share: float = 0.7
    # For this share of the time, new workflows are started before any is run on all folds.
    exploring_share: float = 0.45
    # That ends sooner if only this many trials as expensive as the best could still be finished.
    members_to_finish: float = 2.3
    # Work is planned for this share of the time that is left, since estimates err.
    safe_share: float = 0.85
    # A fold counts as hung after `stall_factor` times its allowance, plus `stall_seconds`.
    stall_factor: float = 2.0
    stall_seconds: float = 3.0

    # Screening a trial on its first folds.
    # These folds validate on about this many rows, but are at most this share of all folds.
    screening_rows: int = 600
    screening_share: float = 0.35
    # A trial whose gain is below this is pruned.
    min_gain: float = 3e-4
    # A trial that was continued is judged again on this share of many folds, and needs this gain.
    review_share: float = 0.3
    min_gain_on_review: float = 1e-3
    # A trial as good as the best member is assumed to gain this, even if few rows do not show it.
    gain_if_tied: float = 0.002
    # That fades out as its loss falls behind by this many standard errors of the difference.
    tie_width: float = 3.5
    # One period's loss may mislead about another's by this share, however many rows it has.
    noise_between_periods: float = 0.3
    # It misleads more about a trend, which does harm in one period and good in the next.
    noise_of_a_trend: float = 1.0
    # These shares are added to a cost when gains are compared, so that cheapness alone never wins.
    overhead_of_continuing: float = 0.2
    overhead_of_starting: float = 0.03

    # Fitting an expensive trial into its share.
    # Boosting and networks learn up to this many times faster or, with time to spare, slower.
    max_speed_up: float = 3.0
    # An iterative learner, stopped at its deadline, is still useful if it needed this much more.
    iterative_overrun: float = 2.5
    # Learners that need one-hot categories hold several copies of the table, so it is capped.
    max_dense_cells: int = 12_000_000
    # A trial is not planned on fewer rows than this, which would save little time.
    min_rows: int = 5_000

    # Making sure of one complete trial.
    # From this many classes on, a network goes first if boosting would not fit into its share.
    many_classes: int = 20
    # If reading the table took this share of the time, the first trial's steps, which heed no
    # deadline, are assumed to take as long as that did. They may fill this share of a fold's time.
    late_start_share: float = 0.4
    share_for_steps: float = 0.6
    # The very first fold is killed if it has taken this share of the time that was left, and has
    # overrun its deadline by this factor. It starts again, once, and the folds that must run one
    # after another then share `rows_after_overrun` of one fold's rows.
    share_for_first_fold: float = 0.5
    first_fold_overrun: float = 1.3
    rows_after_overrun: float = 0.2
    # A trial that is under way is never cut to fewer rows than this, in all and for each class.
    min_rows_to_finish: int = 1_000
    min_rows_per_class: int = 10

    # The order of the portfolio.
    # The gains that were measured on other tables are shrunk toward this.
    typical_gain: float = 0.005
    # Preprocessing that beats the first learner's defaults by this share is tried with the others.
    margin_to_transfer: float = 0.01
    # A learner whose best loss is this far above the overall best is expected to gain half as much.
    lag_to_halve: float = 0.07
    # A learner that has not been tried is assumed to be this far above.
    lag_if_untried: float = 0.02
    # A member of at least this weight is tried again, if it can train `min_lengthening` times as
    # long. That is assumed to gain `gain_of_lengthening` times its weight.
    weight_to_lengthen: float = 0.15
    min_lengthening: float = 1.8
    gain_of_lengthening: float = 0.008

    # After the portfolio.
    # In a space of at most this many candidates, each is tried once before anything else.
    small_space: int = 8
    # These shares of TPE's proposals are whole new workflows, and members with one edge changed.
    fresh_share: float = 0.12
    new_edge_share: float = 0.43
    # The search ends if this many proposals in a row, TPE's and then random ones, are refused.
    guided_attempts: int = 6
    random_attempts: int = 40

    # Keeping models, and finishing.
    # Besides the members' models, those of the best trials overall and of each learner are kept.
    kept_trials: int = 14
    kept_per_learner: int = 2
    kept_bytes: int = 600_000_000
    # The most of the time that goes to scoring the members on situations that the folds lack.
    share_for_extra_folds: float = 0.06
    # They may take this much if less would not let the members with most weight run them.
    max_share_for_extra_folds: float = 0.25
    # The seconds to cross-fit and score the ensemble: a share of the time, and the most.
    validation_seconds: tuple[float, float] = (0.025, 0.6)
    # The seconds to build the model: a constant, per out-of-fold cell, and per byte of a member.
    assembly_seconds: tuple[float, float, float] = (0.4, 2e-5, 4e-8)
    # A long search also holds back seconds to compile its members, up to a share of the time.
    compiling_seconds_per_byte: float = 1.5e-7
    share_for_compiling: float = 0.02
    # The gate gets this share of the time, capped by `gate_seconds`: in all, and per row.
    share_for_gate: float = 0.02
    gate_seconds: tuple[float, float] = (4.0, 2e-4)
    # A fit on all rows takes this many times as long as a fold.
    refit_factor: float = 1.4
    # If the members need no refit, that of `best_workflow_` may take this share of the time.
    share_for_best_refit: float = 0.08
