# Workflows for text, later rows and related tables, of which a record has too few tables to
# judge by. Within each kind, the most promising is first.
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
