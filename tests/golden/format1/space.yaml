date->num:
  _name: encode.datetime
  _vanilla: true
  harmonics:
    _type: int_uniform
    _value: [0, 4]
    _default: 1
highR_nan->nan: [operate.keep_going, operate.drop]
text->num:
- _name: encode.tfidf
  _vanilla: true
  n_components:
    _type: int_loguniform
    _value: [8, 128]
    _default: 32
  analyzer:
    _type: choice
    _value: [word, char_wb]
    _default: word
  svd:
    _type: choice
    _value: [true, false]
    _default: true
- _name: encode.string
  _vanilla: true
  n_components:
    _type: int_loguniform
    _value: [8, 64]
    _default: 30
- _name: encode.min_hash
  _vanilla: true
  n_components:
    _type: int_loguniform
    _value: [8, 48]
    _default: 30
  _for: [boosting, forests]
- _name: encode.target
  _vanilla: true
  smooth:
    _type: loguniform
    _value: [0.5, 50.0]
    _default: 4.0
  counts:
    _type: choice
    _value: [false, true]
    _default: false
- operate.drop
nan->cat_nan,num_nan: operate.split.cat_num
cat_nan->cat:
- _name: operate.keep_going
  _for: [boosting, forests]
- _name: impute.fill_cat
  _vanilla: true
  strategy:
    _type: choice
    _value: [constant, most_frequent]
    _default: constant
num_nan->num:
- _name: operate.keep_going
  _for: [boosting, forests]
- _name: impute.fill_num
  _vanilla: true
  strategy:
    _type: choice
    _value: [median, mean, constant]
    _default: median
  add_indicator:
    _type: choice
    _value: [true, false]
    _default: true
- _name: impute.knn
  _vanilla: true
  n_neighbors:
    _type: int_loguniform
    _value: [1, 30]
    _default: 5
  add_indicator:
    _type: choice
    _value: [true, false]
    _default: true
  _for: [dense]
cat->highC_cat,lowR_cat: {_name: operate.split.cat, threshold: 0.5, max_levels: 32}
highC_cat->num:
- _name: encode.target
  _vanilla: true
  smooth:
    _type: loguniform
    _value: [0.5, 50.0]
    _default: 4.0
  counts: true
- _name: encode.string
  _vanilla: true
  n_components:
    _type: int_loguniform
    _value: [8, 64]
    _default: 30
- _name: encode.min_hash
  _vanilla: true
  n_components:
    _type: int_loguniform
    _value: [8, 48]
    _default: 30
  _for: [boosting, forests]
- _name: encode.native
  _vanilla: true
  min_count:
    _type: int_loguniform
    _value: [1, 30]
    _default: 2
  _for: [boosting, tabular_nn]
- _name: encode.label
  _for: [boosting, forests]
- _name: encode.count
  _vanilla: true
  log:
    _type: choice
    _value: [false, true]
    _default: false
- _chain:
  - _name: encode.rare
    _vanilla: true
    min_count:
      _type: int_loguniform
      _value: [1, 30]
      _default: 2
  - _name: encode.one_hot
    _vanilla: true
    min_count:
      _type: int_loguniform
      _value: [1, 20]
      _default: 1
- _name: encode.tfidf
  _vanilla: true
  n_components:
    _type: int_loguniform
    _value: [8, 128]
    _default: 32
  analyzer:
    _type: choice
    _value: [word, char_wb]
    _default: word
  svd:
    _type: choice
    _value: [true, false]
    _default: true
- _name: encode.embedding
  _vanilla: true
  embedding_dim:
    _type: int_loguniform
    _value: [1, 8]
    _default: 4
- _name: encode.similarity
  _vanilla: true
  n_components:
    _type: int_loguniform
    _value: [10, 100]
    _default: 50
- _name: encode.gap
  _vanilla: true
  n_components:
    _type: int_loguniform
    _value: [5, 30]
    _default: 10
lowR_cat->num:
- _name: encode.native
  _vanilla: true
  min_count:
    _type: int_loguniform
    _value: [1, 30]
    _default: 2
  _for: [boosting, tabular_nn]
- _name: encode.label
  _for: [boosting, forests]
- _name: encode.one_hot
  _vanilla: true
  min_count:
    _type: int_loguniform
    _value: [1, 20]
    _default: 1
- _name: encode.target
  _vanilla: true
  smooth:
    _type: loguniform
    _value: [0.5, 50.0]
    _default: 4.0
  counts:
    _type: choice
    _value: [false, true]
    _default: false
- _name: encode.embedding
  _vanilla: true
  embedding_dim:
    _type: int_loguniform
    _value: [1, 8]
    _default: 4
num->num:
- _name: operate.keep_going
  _for: [boosting, forests]
- _name: reduce.select
  _vanilla: true
  fraction:
    _type: uniform
    _value: [0.1, 0.95]
    _default: 0.5
  _for: [boosting, forests]
- _name: scale.standard
  _for: [dense]
- _name: scale.robust
  _vanilla: true
  squash:
    _type: choice
    _value: [3.0, 6.0, null]
    _default: 3.0
  _for: [dense]
- _name: scale.quantile
  _vanilla: true
  output_distribution:
    _type: choice
    _value: [normal, uniform]
    _default: normal
  _for: [dense]
- _name: scale.power
  _for: [dense]
- _name: scale.min_max
  _for: [dense]
- _chain:
  - _name: impute.fill_num
    _vanilla: true
    strategy:
      _type: choice
      _value: [median, mean, constant]
      _default: median
    add_indicator:
      _type: choice
      _value: [true, false]
      _default: true
  - scale.standard
  _for: [dense]
highC_cat,lowR_cat,num->extra:
- operate.drop
- _name: encode.target
  _vanilla: true
  smooth:
    _type: loguniform
    _value: [0.5, 50.0]
    _default: 4.0
  counts: true
  standardize: true
- _chain:
  - feature.codes
  - _name: encode.target
    _vanilla: true
    smooth:
      _type: loguniform
      _value: [0.5, 50.0]
      _default: 4.0
    counts: true
    standardize: true
- _chain:
  - feature.codes
  - _name: feature.pairs
    _vanilla: true
    max_pairs:
      _type: int_loguniform
      _value: [6, 66]
      _default: 36
  - _name: encode.target
    _vanilla: true
    smooth:
      _type: loguniform
      _value: [0.5, 50.0]
      _default: 4.0
    counts: true
    standardize: true
- _name: feature.aggregate
  _vanilla: true
  max_categories:
    _type: int_loguniform
    _value: [1, 6]
    _default: 4
  max_numbers:
    _type: int_loguniform
    _value: [1, 8]
    _default: 4
  _for: [boosting, forests]
num->extra:
- operate.drop
- _name: feature.arithmetic
  _vanilla: true
  max_columns:
    _type: int_loguniform
    _value: [3, 12]
    _default: 8
  operations:
    _type: choice
    _value: [both, ratios, differences]
    _default: both
  _for: [boosting, forests]
- _name: reduce.pca
  _vanilla: true
  n_components:
    _type: int_loguniform
    _value: [2, 64]
    _default: 16
  whiten:
    _type: choice
    _value: [false, true]
    _default: false
  _for: [boosting, forests]
- _name: expand.splines
  _vanilla: true
  n_knots:
    _type: int_loguniform
    _value: [3, 16]
    _default: 6
  degree:
    _type: choice
    _value: [1, 2, 3]
    _default: 1
  _for: [dense]
- _chain:
  - feature.codes
  - _name: encode.one_hot
    _vanilla: true
    min_count:
      _type: int_loguniform
      _value: [1, 20]
      _default: 1
  _for: [dense]
target->target: [operate.keep_going, target.log]
num,extra->target:
- _name: lightgbm
  _vanilla: true
  learning_rate:
    _type: loguniform
    _value: [0.02, 0.2]
    _default: 0.06
  num_leaves:
    _type: int_loguniform
    _value: [3, 200]
    _default: 24
  min_child_samples:
    _type: int_loguniform
    _value: [2, 100]
    _default: 15
  colsample_bytree:
    _type: uniform
    _value: [0.15, 1.0]
    _default: 0.6
  subsample:
    _type: uniform
    _value: [0.5, 1.0]
    _default: 1.0
  reg_lambda:
    _type: loguniform
    _value: [0.01, 30.0]
    _default: 1.0
  extra_trees:
    _type: choice
    _value: [false, true]
    _default: false
  cat_smooth:
    _type: loguniform
    _value: [1.0, 100.0]
    _default: 10.0
  max_cat_to_onehot:
    _type: choice
    _value: [4, 32]
    _default: 4
- _name: extra_trees
  _vanilla: true
  max_features:
    _type: uniform
    _value: [0.1, 1.0]
    _default: 0.6
  min_samples_leaf:
    _type: int_loguniform
    _value: [1, 20]
    _default: 2
- _name: random_forest
  _vanilla: true
  max_features:
    _type: uniform
    _value: [0.1, 1.0]
    _default: 0.4
  min_samples_leaf:
    _type: int_loguniform
    _value: [1, 20]
    _default: 2
- _name: hist_gradient_boosting
  _vanilla: true
  learning_rate:
    _type: loguniform
    _value: [0.04, 0.3]
    _default: 0.1
  max_leaf_nodes:
    _type: int_loguniform
    _value: [4, 100]
    _default: 31
  min_samples_leaf:
    _type: int_loguniform
    _value: [2, 100]
    _default: 20
  max_features:
    _type: uniform
    _value: [0.2, 1.0]
    _default: 0.7
  l2_regularization:
    _type: loguniform
    _value: [0.01, 30.0]
    _default: 1.0
- _name: linear
  _vanilla: true
  C:
    _type: loguniform
    _value: [0.003, 300.0]
    _default: 0.5
- _name: kernel
  _vanilla: true
  kernel:
    _type: choice
    _value: [laplace, matern, rbf]
    _default: laplace
  bandwidth:
    _type: loguniform
    _value: [0.3, 10.0]
    _default: 2.0
  alpha:
    _type: loguniform
    _value: [0.0001, 3.0]
    _default: 0.03
  metric_rounds:
    _type: int_uniform
    _value: [0, 4]
    _default: 2
  metric:
    _type: choice
    _value: [full, diagonal]
    _default: full
    _when:
      metric_rounds: [1, 2, 3, 4]
  metric_power:
    _type: uniform
    _value: [0.15, 0.5]
    _default: 0.35
    _when:
      metric_rounds: [1, 2, 3, 4]
  max_rows:
    _type: choice
    _value: [3000, 6000, 12000]
    _default: 6000
- _name: knn
  _vanilla: true
  n_neighbors:
    _type: int_loguniform
    _value: [3, 100]
    _default: 15
  power:
    _type: loguniform
    _value: [0.3, 4.0]
    _default: 1.5
- _name: mlp
  _vanilla: true
  width:
    _type: choice
    _value: [64, 128, 256]
    _default: 128
  depth:
    _type: int_uniform
    _value: [1, 3]
    _default: 2
  learning_rate:
    _type: loguniform
    _value: [0.0007, 0.015]
    _default: 0.005
  batch_size:
    _type: choice
    _value: [64, 128, 256]
    _default: 256
  alpha:
    _type: loguniform
    _value: [0.0001, 3.0]
    _default: 0.02
  noise:
    _type: choice
    _value: [0.0, 0.03, 0.1, 0.3]
    _default: 0.0
