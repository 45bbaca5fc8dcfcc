# Workflows of "auto" that the portfolio is chosen from. The first is always taken.
# An edge or a parameter that is left out has its default.
- num,extra->target: lightgbm
- highC_cat,lowR_cat,num->extra: feature.codes|feature.pairs|encode.target
  num,extra->target: {_name: lightgbm, colsample_bytree: 0.3, min_child_samples: 30}
- highC_cat,lowR_cat,num->extra: feature.codes|encode.target
  lowR_cat->num: encode.label
  num,extra->target: {_name: lightgbm, num_leaves: 8, learning_rate: 0.08, colsample_bytree: 0.5}
- num->extra: feature.arithmetic
  num,extra->target: {_name: lightgbm, extra_trees: true, num_leaves: 32, min_child_samples: 5, learning_rate: 0.07}
- lowR_cat->num: encode.label
  highC_cat->num: encode.label
  num,extra->target: {_name: lightgbm, num_leaves: 96, min_child_samples: 8, learning_rate: 0.06, colsample_bytree: 0.7, reg_lambda: 5.0}
- highC_cat->num: encode.string
  text->num: encode.string
  highC_cat,lowR_cat,num->extra: encode.target
  num,extra->target: {_name: lightgbm, num_leaves: 20, colsample_bytree: 0.3, min_child_samples: 5}
- target->target: target.log
  lowR_cat->num: encode.label
  num,extra->target: {_name: lightgbm, num_leaves: 40, min_child_samples: 5, colsample_bytree: 0.5, learning_rate: 0.05}
- lowR_cat->num: encode.one_hot
  num,extra->target: {_name: lightgbm, num_leaves: 4, learning_rate: 0.08, colsample_bytree: 0.3, min_child_samples: 5, subsample: 0.7}
- highC_cat,lowR_cat,num->extra: encode.target
  highC_cat->num: encode.native
  num,extra->target: {_name: lightgbm, extra_trees: true, num_leaves: 12, min_child_samples: 3, colsample_bytree: 0.4, learning_rate: 0.08, max_cat_to_onehot: 32}
- num->extra: reduce.pca
  num,extra->target: {_name: lightgbm, extra_trees: true, num_leaves: 100, min_child_samples: 4, colsample_bytree: 0.8, learning_rate: 0.05}
- highC_cat,lowR_cat,num->extra: feature.aggregate
  num,extra->target: {_name: lightgbm, num_leaves: 31, colsample_bytree: 0.35, learning_rate: 0.05, reg_lambda: 10.0}
- num->extra: feature.arithmetic
  num,extra->target: {_name: lightgbm, num_leaves: 10, colsample_bytree: 0.25, learning_rate: 0.05, min_child_samples: 25, subsample: 0.7}
- highC_cat->num: {_name: encode.tfidf, analyzer: char_wb, n_components: 48}
  highC_cat,lowR_cat,num->extra: encode.target
  target->target: target.log
  lowR_cat->num: encode.one_hot
  num,extra->target: {_name: lightgbm, num_leaves: 12, colsample_bytree: 0.3, min_child_samples: 4, learning_rate: 0.06}
- highC_cat,lowR_cat,num->extra: feature.codes|feature.pairs|encode.target
  highC_cat->num: encode.count
  num,extra->target: {_name: lightgbm, extra_trees: true, num_leaves: 48, colsample_bytree: 0.4, learning_rate: 0.05, min_child_samples: 10}
- highC_cat->num: encode.min_hash
  text->num: encode.min_hash
  highC_cat,lowR_cat,num->extra: encode.target
  num,extra->target: {_name: lightgbm, num_leaves: 16, colsample_bytree: 0.4}
- lowR_cat->num: encode.label
  num,extra->target: {_name: lightgbm, num_leaves: 48, learning_rate: 0.025, colsample_bytree: 0.4, min_child_samples: 20, subsample: 0.8}
- num,extra->target: extra_trees
- num->extra: feature.arithmetic
  num,extra->target: {_name: extra_trees, min_samples_leaf: 1, max_features: 0.4}
- highC_cat,lowR_cat,num->extra: feature.codes|feature.pairs|encode.target
  num,extra->target: {_name: extra_trees, min_samples_leaf: 3, max_features: 0.3}
- highC_cat->num: encode.string
  text->num: encode.string
  highC_cat,lowR_cat,num->extra: encode.target
  lowR_cat->num: encode.one_hot
  num,extra->target: {_name: extra_trees, min_samples_leaf: 1, max_features: 0.5}
- num->extra: reduce.pca
  highC_cat,lowR_cat,num->extra: feature.codes|encode.target
  num,extra->target: {_name: extra_trees, min_samples_leaf: 1, max_features: 0.8}
- num,extra->target: {_name: random_forest, max_features: 0.25, min_samples_leaf: 1}
- highC_cat,lowR_cat,num->extra: feature.codes|encode.target
  num,extra->target: {_name: random_forest, min_samples_leaf: 5, max_features: 0.3}
- num,extra->target: linear
- num->extra: expand.splines
  highC_cat->num: encode.rare|encode.one_hot
  highC_cat,lowR_cat,num->extra: encode.target
  num,extra->target: {_name: linear, C: 1.0}
- highC_cat,lowR_cat,num->extra: feature.codes|feature.pairs|encode.target
  num->num: scale.quantile
  num,extra->target: {_name: linear, C: 0.1}
- num->extra: feature.codes|encode.one_hot
  highC_cat->num: encode.rare|encode.one_hot
  highC_cat,lowR_cat,num->extra: encode.target
  target->target: target.log
  num->num: scale.robust
  num,extra->target: {_name: linear, C: 0.3}
- num->num: scale.power
  highC_cat->num: {_name: encode.tfidf, analyzer: char_wb, n_components: 48}
  highC_cat,lowR_cat,num->extra: encode.target
  target->target: target.log
  num,extra->target: {_name: linear, C: 10.0}
- num->num: scale.min_max
  num,extra->target: {_name: linear, C: 30.0}
- num->num: scale.robust
  num,extra->target: {_name: linear, C: 0.03}
- num,extra->target: kernel
- num->num: scale.quantile
  highC_cat,lowR_cat,num->extra: feature.codes|encode.target
  num,extra->target: {_name: kernel, metric: diagonal, metric_rounds: 2, alpha: 0.3}
- num,extra->target: {_name: kernel, kernel: rbf, metric_rounds: 0, bandwidth: 3.0, alpha: 0.01}
- num,extra->target: {_name: kernel, kernel: matern, metric_rounds: 3, metric: full, bandwidth: 3.0, alpha: 0.003, metric_power: 0.3}
- num->num: scale.power
  target->target: target.log
  highC_cat->num: {_name: encode.tfidf, analyzer: char_wb, n_components: 48}
  highC_cat,lowR_cat,num->extra: encode.target
  num,extra->target: {_name: kernel, kernel: matern, metric: diagonal, metric_rounds: 2, bandwidth: 3.0, alpha: 0.03}
- num->num: scale.quantile
  num,extra->target: {_name: kernel, metric_rounds: 0, bandwidth: 0.7, alpha: 0.03}
- num->num: scale.robust
  highC_cat->num: encode.rare|encode.one_hot
  highC_cat,lowR_cat,num->extra: encode.target
  target->target: target.log
  num,extra->target: {_name: kernel, metric_rounds: 1, metric: diagonal, bandwidth: 6.0, alpha: 0.03, metric_power: 0.25}
- num->extra: expand.splines
  num,extra->target: {_name: kernel, metric_rounds: 3, metric: diagonal, bandwidth: 4.0, alpha: 0.01, metric_power: 0.4}
- num->num: scale.min_max
  num,extra->target: {_name: kernel, metric_rounds: 3, bandwidth: 5.0, alpha: 0.002, metric_power: 0.45}
- num->num: scale.robust
  num,extra->target: {_name: kernel, kernel: rbf, metric_rounds: 1, metric: diagonal, bandwidth: 2.5, alpha: 0.3, max_rows: 3000}
- num,extra->target: {_name: kernel, kernel: matern, metric_rounds: 1, bandwidth: 0.8, alpha: 0.01, max_rows: 12000, metric_power: 0.25}
- num,extra->target: knn
- num->num: scale.quantile
  highC_cat,lowR_cat,num->extra: feature.codes|encode.target
  num,extra->target: {_name: knn, n_neighbors: 40, power: 1.0}
- num,extra->target: mlp
- num->num: scale.quantile
  highC_cat->num: encode.rare|encode.one_hot
  highC_cat,lowR_cat,num->extra: encode.target
  num,extra->target: {_name: mlp, width: 256, noise: 0.1, alpha: 0.1}
- num->num: scale.robust
  num->extra: expand.splines
  target->target: target.log
  highC_cat->num: {_name: encode.tfidf, analyzer: char_wb, n_components: 48}
  highC_cat,lowR_cat,num->extra: encode.target
  num,extra->target: {_name: mlp, width: 128, depth: 2, learning_rate: 0.002, batch_size: 128}
- num->num: scale.power
  num,extra->target: {_name: mlp, width: 256, depth: 3, noise: 0.03, alpha: 0.003}
- highC_cat,lowR_cat,num->extra: feature.codes|feature.pairs|encode.target
  num->num: scale.robust
  num,extra->target: {_name: mlp, width: 64, alpha: 0.3, noise: 0.1}
- num->extra: feature.codes|encode.one_hot
  num->num: scale.quantile
  highC_cat->num: encode.rare|encode.one_hot
  highC_cat,lowR_cat,num->extra: encode.target
  num,extra->target: {_name: mlp, width: 128, depth: 2, learning_rate: 0.004, alpha: 0.05}
- num,extra->target: {_name: mlp, width: 128, depth: 1, learning_rate: 0.012, alpha: 0.1, noise: 0.1}
- num->num: scale.robust
  num,extra->target: {_name: mlp, width: 256, depth: 2, learning_rate: 0.006, noise: 0.3, alpha: 0.01}
- num->extra: expand.splines
  num,extra->target: {_name: mlp, width: 128, depth: 3, learning_rate: 0.005, alpha: 0.001}
