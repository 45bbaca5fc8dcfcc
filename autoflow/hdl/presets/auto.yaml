# A learner's default is the first candidate that suits it, unless `_default_for` names another.
highR_nan->nan: [operate.keep_going, operate.drop]
nan->cat_nan,num_nan: operate.split.cat_num
cat_nan->cat:
  - {_name: operate.keep_going, _for: [boosting, forests, real_mlp]}
  - impute.fill_cat
num_nan->num:
  - {_name: operate.keep_going, _for: [boosting, forests, real_mlp]}
  - impute.fill_num
cat->highC_cat,lowR_cat: {_name: operate.split.cat, max_levels: 32}
lowR_cat->num:
  - {_name: encode.native, _for: [boosting, real_mlp, tabular_nn]}
  - {_name: encode.label, _for: [boosting, forests]}
  - encode.one_hot
  - encode.target
highC_cat->num:
  - {_name: encode.target, counts: true}
  - encode.string
  - {_name: encode.min_hash, _for: [boosting, forests]}
  - {_name: encode.native, _for: [boosting, real_mlp, tabular_nn]}
  - {_name: encode.label, _for: [boosting, forests]}
  - encode.rare|encode.one_hot
  - encode.tfidf
  - encode.similarity
  - encode.gap
date->num: [encode.datetime, feature.holidays|encode.datetime]
text->num:
  - encode.tfidf
  - encode.string
  - {_name: encode.min_hash, _for: [boosting, forests]}
  - {_name: encode.sentence, _for: [dense]}
  - _name: encode.sentence
    _for: [boosting, forests]
    n_components: {_type: int_loguniform, _value: [8, 64], _default: 32}
    scale: 1.0
  - operate.drop
text->extra:
  - {_name: encode.ngrams, _for: [linear]}
  - operate.drop
num->num:
  - {_name: operate.keep_going, _for: [boosting, forests, real_mlp]}
  - {_name: scale.standard, _for: [dense]}
  - {_name: scale.quantile, _for: [dense]}
  - {_name: scale.power, _for: [dense]}
  # For the missing values that dates and users' own groups bring here.
  - {_name: impute.fill_num|scale.standard, _for: [dense]}
highC_cat,lowR_cat,num->extra:
  - operate.drop
  - &target {_name: encode.target, counts: true, standardize: true}
  - _chain: [feature.codes, *target]
  - _chain: [feature.codes, feature.pairs, *target]
  - {_name: feature.aggregate, _for: [boosting, forests]}
  - {_name: feature.search, _for: [boosting, forests, real_mlp, tuned_kernel]}
  - {_name: encode.recent, _for: [boosting, forests]}
  - {_name: feature.codes|encode.recent, _for: [boosting, forests]}
num->extra:
  - operate.drop
  - {_name: feature.arithmetic, _for: [boosting, forests]}
  - {_name: feature.places, _for: [boosting, forests, real_mlp, tuned_kernel]}
  - {_name: reduce.pca, _for: [boosting, forests]}
  - {_name: expand.splines, _for: [dense]}
  - {_name: feature.codes|encode.one_hot, _for: [dense]}
target->target:
  - operate.keep_going
  - target.log
  - target.recent
  - target.trend
  - target.trend|target.recent
  - target.log|target.recent
  - _chain: [target.log, &linear {_name: target.trend, growth: linear}]
  - _chain: [target.log, *linear, target.recent]
  - _chain: [target.log, {_name: target.damped_trend, growth: linear}]
num,extra->target:
  [lightgbm, extra_trees, hist_gradient_boosting, linear, kernel, mlp, real_mlp, tuned_kernel,
   xgboost, tabular_nn]
