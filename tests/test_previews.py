import numpy as np

from autoflow.search.previews import Previews
from autoflow.search.trial import Answer, Trial
from autoflow.task.target import Target

RANDOM = np.random.default_rng(0)
TRUTH, ONE_ERROR, ANOTHER_ERROR = RANDOM.normal(size=(3, 2_000))


def previewed(**errors):
    previews, trials = Previews(Target(TRUTH)), []
    for name, error in errors.items():
        trial = Trial(None, {"learner": Answer(None, name)}, "portfolio")
        trial.predicted[0], trial.fold_scores[0] = (TRUTH + error)[:, None], -np.std(error)
        previews.add(trial)
        trials.append(trial)
    return previews, trials


def test_with_no_member_the_best_goes_on_first():
    previews, trials = previewed(fair=1.1 * ONE_ERROR, best=ONE_ERROR, poor=2 * ONE_ERROR)
    fair, best, poor = previews.gains(trials, [])
    assert best > fair > poor


def test_other_errors_are_worth_more_than_smaller_ones_of_the_same_kind():
    previews, (member, *others) = previewed(
        member=ONE_ERROR, alike=1.05 * ONE_ERROR, unlike=1.3 * ANOTHER_ERROR
    )
    alike, unlike = previews.gains(others, [member])
    assert alike < 1e-3 and unlike > 0.1
