# Workflows for tables with a time column, the most promising first.
- target->target: target.trend
  highC_cat,lowR_cat,num->extra: encode.recent
  date->num: feature.holidays|encode.datetime
  num,extra->target: lightgbm
- target->target: target.log|target.trend
  date->num: feature.holidays|encode.datetime
  num,extra->target: {_name: lightgbm, extra_trees: true, colsample_bytree: 0.7, min_child_samples: 5}
- target->target: {_name: target.recent, half_life: 0.4}
  highC_cat,lowR_cat,num->extra: {_chain: [feature.codes, {_name: encode.recent, horizon: 0.0, half_life: 0.08}]}
  num,extra->target: lightgbm
- target->target: {_chain: [target.log, {_name: target.trend, carry: 0.5}]}
  highC_cat,lowR_cat,num->extra: encode.recent
  num,extra->target: {_name: lightgbm, colsample_bytree: 0.8}
- target->target: {_chain: [{_name: target.trend, carry: 0.7}, {_name: target.recent, half_life: 0.25}]}
  date->num: feature.holidays|encode.datetime
  num,extra->target: {_name: lightgbm, num_leaves: 16, colsample_bytree: 0.8, min_child_samples: 8}
- target->target: {_name: target.recent, half_life: 0.25}
  date->num: feature.holidays|encode.datetime
  num,extra->target: {_name: lightgbm, extra_trees: true, num_leaves: 32, min_child_samples: 5}
- target->target: target.trend
  date->num: feature.holidays|encode.datetime
  highC_cat,lowR_cat,num->extra: encode.recent
  num,extra->target: extra_trees
- target->target: {_chain: [target.log, {_name: target.trend, carry: 0.5}, {_name: target.recent, half_life: 0.15}]}
  num,extra->target: {_name: lightgbm, num_leaves: 24, colsample_bytree: 0.8, min_child_samples: 5}
