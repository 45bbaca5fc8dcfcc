# The space "auto" of a forecast. A learner's default is the first candidate that suits it.
history->scaled:
  - {_name: series.standardize, _for: &global [boosting, forests, dense]}
  - {_name: series.mean_scale, _for: *global}
  - {_name: operate.keep_going, _for: &local [seasonal_naive, window_average, ets, theta, chronos]}
scaled->lags:
  - {_name: series.lags, _for: *global}
  - {_name: operate.drop, _for: *local}
scaled->windows: [{_name: series.windows, _for: *global}, operate.drop]
scaled->seasons: [{_name: series.seasons, _for: *global}, operate.drop]
scaled,known->covariates: [{_name: series.known, _for: *global}, operate.drop]
scaled,past->indicators: [{_name: series.past, _for: *global}, operate.drop]
date->calendar: [{_name: series.calendar, _for: *global}, operate.drop]
static->constants: [{_name: operate.keep_going, _for: *global}, operate.drop]
cat->highC_cat,lowR_cat: {_name: operate.split.cat, max_levels: 200}
lowR_cat->categories:
  - {_name: encode.native, _for: [boosting, real_mlp, tabular_nn]}
  - operate.drop
  - {_name: encode.one_hot, _for: [linear]}
highC_cat->categories:
  - operate.drop
  - {_name: encode.native, _for: [boosting]}
lags,windows,seasons,covariates,indicators,calendar,constants,categories->features:
  - {_name: operate.keep_going, _for: [boosting, forests, seasonal_naive, window_average, ets, theta, chronos]}
  # Zero is a scaled series' own level. An indicator would tell a network how young a series is,
  # and at predict all are older than any that it has seen.
  - _chain: [{_name: impute.fill_num, strategy: constant, add_indicator: false}, scale.standard]
    _for: [dense]
# Rounds are searched, not found by early stopping, which would follow one period's level.
scaled,features->target:
  - _name: lightgbm
    n_estimators: {_type: int_loguniform, _value: [40, 900], _default: 250}
    learning_rate: 0.08
    num_leaves: {_type: int_loguniform, _value: [6, 127], _default: 31}
    min_child_samples: {_type: int_loguniform, _value: [10, 300], _default: 40}
    colsample_bytree: {_type: uniform, _value: [0.15, 0.6], _default: 0.35}
    extra_trees: {_type: choice, _value: [true, false], _default: true}
    subsample: 1.0
    reg_lambda: 1.0
    cat_smooth: 30.0
    max_cat_to_onehot: 4
    max_bin: 63
  - _name: tabular_nn
    n_rounds: {_type: int_loguniform, _value: [20, 900], _default: 150}
    width: {_type: choice, _value: [64, 128, 256], _default: 128}
    depth: {_type: int_uniform, _value: [1, 3], _default: 2}
    learning_rate: {_type: loguniform, _value: [0.0007, 0.006], _default: 0.002}
    dropout: {_type: uniform, _value: [0.0, 0.3], _default: 0.05}
    weight_decay: {_type: loguniform, _value: [0.01, 2.0], _default: 0.2}
    embedding_dim: 4
    batch_size: 256
  - {_name: real_mlp, frequencies: 0, frequency_scale: 1.0}
  - {_name: linear, C: {_type: loguniform, _value: [0.001, 3.0], _default: 0.05}}
  - ets
  - theta
  - window_average
  - seasonal_naive
  - chronos
