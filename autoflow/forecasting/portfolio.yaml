# The workflows that a forecast's search tries first. What an entry omits is as in auto.yaml.
# They were chosen by backtests on the training rows of seven public sets, for differing from each
# other as much as for their own error. `gain` only ranks them. `seconds` is one core's for a
# backtest that trains on 50,000 rows.
- gain: 0.2
  seconds: 5
  workflow:
    scaled,features->target: lightgbm
- gain: 0.1
  seconds: 2.5
  workflow:
    history->scaled: &log {_name: series.standardize, log: true}
    <<: &no_labels {date->calendar: operate.drop, lowR_cat->categories: operate.drop}
    scaled,features->target: tabular_nn
# For sales that are often zero, or that promotions multiply.
- gain: 0.15
  seconds: 5
  workflow:
    history->scaled: series.mean_scale
    scaled,features->target: {_name: lightgbm, extra_trees: false, n_estimators: 220}
# For covariates and categories that only tell the periods of a short history apart.
- gain: 0.04
  seconds: 1.2
  workflow:
    <<: &target_alone
      <<: *no_labels
      scaled,known->covariates: operate.drop
      scaled,past->indicators: operate.drop
    scaled,features->target:
      {_name: tabular_nn, width: 64, n_rounds: 100, learning_rate: 0.004, dropout: 0.1, weight_decay: 1.0}
- gain: 0.08
  seconds: 4
  workflow:
    history->scaled:
      {_name: series.standardize, log: true, deseasonalize: false, center: median, spread: deviation}
    scaled,features->target: {_name: lightgbm, extra_trees: false, n_estimators: 180}
- gain: 0.03
  seconds: 3.5
  workflow:
    history->scaled: *log
    <<: *no_labels
    scaled,features->target: {_name: real_mlp, weight_decay: 0.3, dropout: 0.15}
- gain: 0.02
  seconds: 2
  workflow:
    <<: *target_alone
    scaled,features->target: {_name: lightgbm, extra_trees: false, num_leaves: 12, n_estimators: 110}
- {gain: 0.01, seconds: 0.1, workflow: {"scaled,features->target": ets}}
- {gain: 0.01, seconds: 0.1, workflow: {"scaled,features->target": theta}}
- {gain: 0.005, seconds: 0.1, workflow: {"scaled,features->target": window_average}}
- {gain: 0.005, seconds: 0.1, workflow: {"scaled,features->target": seasonal_naive}}
- gain: 0.005
  seconds: 1.2
  workflow:
    history->scaled: *log
    <<: *no_labels
    scaled,features->target: linear
- gain: 0.01
  seconds: 5
  workflow:
    history->scaled: *log
    scaled,features->target: lightgbm
- gain: 0.03
  seconds: 2.5
  workflow:
    history->scaled: series.mean_scale
    <<: *no_labels
    scaled,features->target: tabular_nn
# For series that add a covariate's effect, and for few rows.
- gain: 0.003
  seconds: 1.2
  workflow:
    history->scaled: {_name: series.standardize, deseasonalize: false, center: mean, spread: deviation}
    scaled,features->target: linear
# For long budgets.
- gain: 0.01
  seconds: 14
  workflow:
    scaled,features->target: {_name: lightgbm, n_estimators: 550, num_leaves: 63, colsample_bytree: 0.3}
- gain: 0.005
  seconds: 9
  workflow:
    lowR_cat->categories: operate.drop
    scaled,features->target: {_name: tabular_nn, n_rounds: 600, learning_rate: 0.0015, dropout: 0.1}
# Its seconds follow from the model and from the series.
- {gain: 0.1, seconds: 0, workflow: {"scaled,features->target": chronos}}
