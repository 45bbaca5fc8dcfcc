"""Forecast eight weeks of sales for each store and item, from their history and planned prices."""

from pathlib import Path

from autoflow import AutoFlowForecaster, read_table

folder = Path(__file__).parent / "data" / "sales"
history, planned = read_table(folder / "history.csv"), read_table(folder / "planned.csv")
earlier = history[history["week"] < "2024-11"]

model = AutoFlowForecaster(horizon=8, time_limit=30)
model.fit(earlier, "units", time_column="week", series=["store", "item"], known="price")
print(f"Frequency {model.frequency_}, seasons {model.seasons_}")
print("The last eight weeks, which the model has not seen:")
errors = model.evaluate(history)
print(errors.round(2))
model.report("forecast.html", history)

model.refit(history)
forecast = model.predict(history, planned, quantiles=[0.1, 0.9])
print(forecast.head(8).to_string(float_format="%.0f"))
totals = model.predict(history, planned, quantiles=[0.1, 0.9], by="region")
print("By region, with quantiles of their own:")
print(totals.to_string(float_format="%.0f"))
