highR_nan->nan: [operate.drop, operate.keep_going]
nan->cat_nan,num_nan: operate.split.cat_num
cat_nan->cat: impute.fill_cat
num_nan->num: impute.fill_num
cat->highC_cat,lowR_cat: operate.split.cat
highC_cat->num: encode.label
lowR_cat->num: encode.one_hot
num->target: [lightgbm, random_forest]
