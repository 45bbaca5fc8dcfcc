"""How much rain to plan for tomorrow: an amount that is exceeded on one day in ten."""

from pathlib import Path

from sklearn.metrics import make_scorer, mean_pinball_loss

from autoflow import AutoFlowRegressor, read_table

days = read_table(Path(__file__).parent / "data" / "seattle_weather.csv")
days = days.assign(rain_tomorrow=days["precipitation"].shift(-1)).dropna()
past, later = days[days["date"] < "2015"], days[days["date"] >= "2015"]

pinball = make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)
for name, metric in {"squared error": None, "pinball at 0.9": pinball}.items():
    model = AutoFlowRegressor(metric=metric, time_limit=15, verbose=0)
    planned = model.fit(past, "rain_tomorrow", time_column="date").predict(later)
    loss = mean_pinball_loss(later["rain_tomorrow"], planned, alpha=0.9)
    exceeded = (later["rain_tomorrow"] > planned).mean()
    print(f"Fitted by {name}: exceeded on {exceeded:.0%} of days, pinball loss {loss:.2f}")
