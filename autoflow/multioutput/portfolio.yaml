# The workflows that are fitted to all targets at once, in the order in which they are tried.
# Edges and parameters that one leaves out take their defaults.
- num,extra->target: {_name: extra_trees, max_features: 0.35, min_samples_leaf: 2}
- highC_cat->num: encode.native
  num,extra->target: {_name: real_mlp, width: 128}
- num->num: scale.power
  num,extra->target: tuned_kernel
- num->num: scale.quantile
  num,extra->target: {_name: kernel, metric_rounds: 0, bandwidth: 0.7, alpha: 0.1}
- highC_cat->num: encode.string
  text->num: encode.string
  num,extra->target: {_name: extra_trees, max_features: 0.25, min_samples_leaf: 1}
- num,extra->target: {_name: tuned_kernel, kernel: matern}
- num,extra->target: {_name: extra_trees, max_features: 0.8, min_samples_leaf: 3}
- num->num: scale.power
  num,extra->target: {_name: kernel, metric_rounds: 2, metric: full, bandwidth: 1.5, alpha: 0.1}
- highC_cat->num: encode.native
  num,extra->target: {_name: real_mlp, width: 128, depth: 3, length: 4.0, dropout: 0.15}
