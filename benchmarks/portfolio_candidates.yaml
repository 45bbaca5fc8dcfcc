# Workflows of "auto" that the portfolio is chosen from. The first is always taken.
# An edge or a parameter that is left out has its default. `_needs` names a step without which the
# workflow has no point. `_dated` marks a workflow for tables with a time column, and
# `_many_levels` one for tables that consist largely of categories with many levels.
# One whose learner or needed step has left "auto" is skipped; put that back to record it again.
- num,extra->target: lightgbm
- num,extra->target: real_mlp
- num->num: scale.quantile
  highC_cat,lowR_cat,num->extra: feature.codes|encode.target
  num,extra->target: tuned_kernel
- num->extra: expand.splines
  highC_cat->num: encode.rare|encode.one_hot
  highC_cat,lowR_cat,num->extra: encode.target
  num,extra->target: {_name: linear, C: 1.0}
- highC_cat,lowR_cat,num->extra: feature.codes|encode.target
  lowR_cat->num: encode.label
  num,extra->target: {_name: lightgbm, num_leaves: 8, learning_rate: 0.08, colsample_bytree: 0.5}
- highC_cat->num: encode.string
  text->num: encode.string
  highC_cat,lowR_cat,num->extra: encode.target
  num,extra->target: {_name: lightgbm, num_leaves: 20, colsample_bytree: 0.3, min_child_samples: 5}
  _needs: encode.string
- highC_cat->num: encode.min_hash
  text->num: encode.min_hash
  highC_cat,lowR_cat,num->extra: encode.target
  num,extra->target: {_name: lightgbm, num_leaves: 16, colsample_bytree: 0.4}
  _needs: encode.min_hash
- target->target: target.log
  lowR_cat->num: encode.label
  num,extra->target: {_name: lightgbm, num_leaves: 40, min_child_samples: 5, colsample_bytree: 0.5, learning_rate: 0.05}
  _needs: target.log
- highC_cat,lowR_cat,num->extra: encode.target
  highC_cat->num: encode.native
  num,extra->target: {_name: lightgbm, extra_trees: true, num_leaves: 12, min_child_samples: 3, colsample_bytree: 0.4, learning_rate: 0.08, max_cat_to_onehot: 32}
- highC_cat->num: encode.string
  text->num: encode.string
  highC_cat,lowR_cat,num->extra: encode.target
  lowR_cat->num: encode.one_hot
  num,extra->target: {_name: extra_trees, min_samples_leaf: 1, max_features: 0.5}
- num,extra->target: {_name: random_forest, max_features: 0.25, min_samples_leaf: 2}
- num->num: scale.power
  target->target: target.log
  highC_cat->num: {_name: encode.tfidf, analyzer: char_wb, n_components: 48}
  highC_cat,lowR_cat,num->extra: encode.target
  num,extra->target: {_name: kernel, kernel: matern, metric: diagonal, metric_rounds: 2, bandwidth: 3.0, alpha: 0.03}
- num,extra->target: kernel
- num->extra: expand.splines
  num,extra->target: {_name: kernel, metric_rounds: 3, metric: diagonal, bandwidth: 4.0, alpha: 0.01, metric_power: 0.4}
- num,extra->target: {_name: kernel, kernel: rbf, metric_rounds: 0, bandwidth: 3.0, alpha: 0.01}
- num->num: scale.quantile
  num,extra->target: {_name: kernel, metric_rounds: 0, bandwidth: 0.7, alpha: 0.03}
- num,extra->target: {_name: kernel, kernel: matern, metric_rounds: 3, metric: full, bandwidth: 3.0, alpha: 0.003, metric_power: 0.3}
- num->num: scale.robust
  num,extra->target: {_name: linear, C: 0.03}
- highC_cat,lowR_cat,num->extra: feature.search
  num->extra: feature.places
  num,extra->target: {_name: lightgbm, extra_trees: true, num_leaves: 48, colsample_bytree: 0.5, min_child_samples: 6, learning_rate: 0.04}
- highC_cat,lowR_cat,num->extra: feature.search
  num->extra: feature.places
  num,extra->target: {_name: extra_trees, min_samples_leaf: 2, max_features: 0.35}
- num,extra->target: {_name: real_mlp, learning_rate: 0.007, weight_decay: 0.2, frequency_scale: 0.4, dropout: 0.15, length: 0.5}
- num,extra->target: {_name: real_mlp, width: 96, depth: 3, learning_rate: 0.018, weight_decay: 0.12, dropout: 0.15, frequency_scale: 0.7, length: 2.0}
- highC_cat->num: encode.native
  highC_cat,lowR_cat,num->extra: encode.target
  num,extra->target: {_name: real_mlp, width: 128, depth: 3, learning_rate: 0.014, weight_decay: 0.06, frequency_scale: 1.5, length: 3.5}
- highC_cat->num: encode.native
  highC_cat,lowR_cat,num->extra: encode.target
  num,extra->target: catboost
- highC_cat,lowR_cat,num->extra: feature.search
  num->extra: feature.places
  num,extra->target: {_name: real_mlp, length: 1.2}
- highC_cat,lowR_cat,num->extra: feature.search
  num->extra: feature.places
  num,extra->target: {_name: real_mlp, width: 96, depth: 3, learning_rate: 0.018, weight_decay: 0.2, dropout: 0.15, frequency_scale: 0.7, length: 1.6}
- num->num: scale.power
  num,extra->target: {_name: tuned_kernel, kernel: matern, metric: full}
- highC_cat,lowR_cat,num->extra: encode.target
  target->target: target.log
  num,extra->target: {_name: tuned_kernel, kernel: matern}
- num->num: scale.quantile
  highC_cat,lowR_cat,num->extra: feature.search
  num->extra: feature.places
  num,extra->target: tuned_kernel
- num->extra: expand.splines
  num,extra->target: {_name: tuned_kernel, kernel: matern}
- text->num: operate.drop
  text->extra: {_name: encode.ngrams, analyzer: both, scale: 1.0}
  num,extra->target: {_name: linear, C: 3.0}
  _needs: encode.ngrams
- text->num: {_name: encode.sentence, scale: 2.0}
  text->extra: {_name: encode.ngrams, analyzer: both, scale: 1.0}
  num,extra->target: {_name: linear, C: 12.0}
  _needs: encode.sentence
- text->num: {_name: encode.sentence, scale: 1.0}
  text->extra: {_name: encode.ngrams, analyzer: both, scale: 1.0}
  num,extra->target: {_name: linear, C: 1.5}
  _needs: encode.sentence
- text->num: {_name: encode.sentence, scale: 4.0}
  num,extra->target: {_name: kernel, kernel: rbf, metric_rounds: 0}
  _needs: encode.sentence
- text->num: operate.drop
  text->extra: {_name: encode.ngrams, analyzer: both, scale: 2.0}
  num,extra->target: {_name: linear, C: 15.0}
  _needs: encode.ngrams
- target->target: target.trend
  highC_cat,lowR_cat,num->extra: encode.recent
  date->num: feature.holidays|encode.datetime
  num,extra->target: lightgbm
  _dated: true
- target->target: target.log|target.trend
  date->num: feature.holidays|encode.datetime
  num,extra->target: {_name: lightgbm, extra_trees: true, colsample_bytree: 0.7, min_child_samples: 5}
  _dated: true
- target->target: {_name: target.recent, half_life: 0.4}
  highC_cat,lowR_cat,num->extra: {_chain: [feature.codes, {_name: encode.recent, horizon: 0.0, half_life: 0.08}]}
  num,extra->target: lightgbm
  _dated: true
- target->target: {_chain: [target.log, {_name: target.trend, carry: 0.5}]}
  highC_cat,lowR_cat,num->extra: encode.recent
  num,extra->target: {_name: lightgbm, colsample_bytree: 0.8}
  _dated: true
- target->target: {_chain: [{_name: target.trend, carry: 0.7}, {_name: target.recent, half_life: 0.25}]}
  date->num: feature.holidays|encode.datetime
  num,extra->target: {_name: lightgbm, num_leaves: 16, colsample_bytree: 0.8, min_child_samples: 8}
  _dated: true
- target->target: {_name: target.recent, half_life: 0.25}
  date->num: feature.holidays|encode.datetime
  num,extra->target: {_name: lightgbm, extra_trees: true, num_leaves: 32, min_child_samples: 5}
  _dated: true
- target->target: target.trend
  date->num: feature.holidays|encode.datetime
  highC_cat,lowR_cat,num->extra: encode.recent
  num,extra->target: extra_trees
  _dated: true
- target->target: {_chain: [target.log, {_name: target.trend, carry: 0.5}, {_name: target.recent, half_life: 0.15}]}
  num,extra->target: {_name: lightgbm, num_leaves: 24, colsample_bytree: 0.8, min_child_samples: 5}
  _dated: true
- target->target: target.log|target.damped_trend
  num,extra->target: lightgbm
  _dated: true
- target->target: target.log|target.damped_trend
  num,extra->target: real_mlp
  _dated: true
- target->target: target.log
  num,extra->target: real_mlp
  _dated: true
- num,extra->target: hist_gradient_boosting
- num,extra->target: xgboost
- num,extra->target: knn
- num,extra->target: mlp
- num,extra->target: tabular_nn
- num_nan->num: impute.knn
  num,extra->target: real_mlp
  _needs: impute.knn
- lowR_cat->num: encode.embedding
  highC_cat->num: encode.embedding
  num,extra->target: lightgbm
  _needs: encode.embedding
- highC_cat->num: encode.count
  num,extra->target: lightgbm
  _needs: encode.count
- highC_cat->num: encode.similarity
  highC_cat,lowR_cat,num->extra: encode.target
  num,extra->target: {_name: lightgbm, num_leaves: 20, colsample_bytree: 0.3}
  _needs: encode.similarity
- highC_cat->num: encode.gap
  highC_cat,lowR_cat,num->extra: encode.target
  num,extra->target: {_name: lightgbm, num_leaves: 20, colsample_bytree: 0.3}
  _needs: encode.gap
- num->num: reduce.select
  num,extra->target: lightgbm
  _needs: reduce.select
- num->num: scale.min_max
  num,extra->target: {_name: kernel, metric_rounds: 0}
  _needs: scale.min_max
- highC_cat,lowR_cat,num->extra: feature.aggregate
  num,extra->target: {_name: lightgbm, colsample_bytree: 0.4}
  _needs: feature.aggregate
- num->extra: feature.arithmetic
  num,extra->target: {_name: lightgbm, colsample_bytree: 0.4}
  _needs: feature.arithmetic
- num,extra->target: {_name: extra_trees, min_samples_leaf: 1}
- num,extra->target: {_name: real_mlp, width: 256, depth: 3, learning_rate: 0.008, weight_decay: 0.15, dropout: 0.2, frequency_scale: 0.7, length: 2.5}
- highC_cat,lowR_cat,num->extra: {_name: feature.search, max_arithmetic: 64, max_crosses: 24, first_rounds: 6}
  num->extra: feature.places
  num,extra->target: {_name: lightgbm, extra_trees: true, num_leaves: 48, colsample_bytree: 0.25, min_child_samples: 6, learning_rate: 0.03}
- num->extra: reduce.pca
  num,extra->target: {_name: lightgbm, extra_trees: true, num_leaves: 48, min_child_samples: 5}
  _needs: reduce.pca
- highC_cat,lowR_cat,num->extra: feature.search
  num,extra->target: {_name: lightgbm, colsample_bytree: 0.4}
  _many_levels: true
- highC_cat,lowR_cat,num->extra: feature.codes|feature.pairs|encode.target
  num,extra->target: {_name: lightgbm, colsample_bytree: 0.3, min_child_samples: 30}
  _many_levels: true
