# The workflows that a forecast's search tries first. What an entry omits is as in auto.yaml.
# `gain` ranks them. `seconds` is one core's for a backtest that trains on 50,000 rows.
- gain: 0.1
  seconds: 4.5
  workflow:
    scaled,features->target: lightgbm
- gain: 0.1
  seconds: 4.5
  workflow:
    history->scaled: series.mean_scale
    scaled,features->target: {_name: lightgbm, extra_trees: false}
- gain: 0.06
  seconds: 2.5
  workflow:
    scaled,features->target: tabular_nn
- gain: 0.06
  seconds: 4.5
  workflow:
    history->scaled: &log {_name: series.standardize, log: true, deseasonalize: false, center: median, spread: deviation}
    scaled,features->target: {_name: lightgbm, extra_trees: false}
- gain: 0.02
  seconds: 2.5
  workflow:
    history->scaled: *log
    scaled,features->target: tabular_nn
- {gain: 0.005, seconds: 0.2, workflow: {"scaled,features->target": ets}}
- {gain: 0.005, seconds: 0.1, workflow: {"scaled,features->target": theta}}
- {gain: 0.005, seconds: 0.1, workflow: {"scaled,features->target": window_average}}
- {gain: 0.005, seconds: 0.1, workflow: {"scaled,features->target": seasonal_naive}}
- gain: 0.005
  seconds: 1.5
  workflow:
    scaled,features->target: linear
- {gain: 0.3, seconds: 0, workflow: {"scaled,features->target": chronos}}
