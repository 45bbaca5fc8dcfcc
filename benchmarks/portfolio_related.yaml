# Workflows for related tables, which a record does not hold. The most promising is first.
- num,extra->target: {_name: lightgbm, extra_trees: true, num_leaves: 31, colsample_bytree: 0.4, min_child_samples: 6, learning_rate: 0.05}
  _needs: aggregate.all
- num,extra->target: {_name: lightgbm, num_leaves: 6, colsample_bytree: 0.25, subsample: 0.7, min_child_samples: 20}
  _needs: aggregate.all
- num,extra->target: {_name: real_mlp, dropout: 0.15}
  _needs: aggregate.all
- num,extra->target: {_name: linear, C: 0.03}
  _needs: aggregate.all
- num,extra->target: {_name: tuned_kernel, kernel: matern}
  _needs: aggregate.all
- num,extra->target: {_name: extra_trees, min_samples_leaf: 3, max_features: 0.3}
  _needs: aggregate.all
