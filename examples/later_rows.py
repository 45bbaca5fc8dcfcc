"""Predict the jobs in each sector of the US economy, a year past the last month that is known."""

from pathlib import Path

from autoflow import AutoFlowRegressor, read_table

wide = read_table(Path(__file__).parent / "data" / "us_employment.csv")
table = wide.melt("month", var_name="sector", value_name="jobs")
is_past = table["month"] < "2015"
past, later = table[is_past], table[~is_past]

model = AutoFlowRegressor(metric="neg_mean_absolute_error", time_limit=30)
model.fit(past, "jobs", time_column="month")

low, high = model.predict_interval(later, coverage=0.9).T
print(model.leaderboard_[["learner", "target->target", "score", "weight"]].head().round(2))
print(f"Forward folds: the best workflow is off by {-model.best_score_:,.0f} thousand jobs")
print(f"2015: the model is off by {abs(model.predict(later) - later['jobs']).mean():,.0f} thousand")
print(f"2015: its 90% intervals cover {later['jobs'].between(low, high).mean():.0%}")
