"""Opens what earlier releases stored. It is imported only when such a file is opened.

model_files     saved models of formats 1 and 2
stores          stores of formats 1 and 2
plain_pickles   what `pickle` and joblib wrote; `old_names` and `old_modules/` serve it
old_records     records that no fit makes any more, but that upgraded files still hold
old_predictions what such files need in order to predict as they did
format1/        converts the pickles of the first release into today's objects
"""
