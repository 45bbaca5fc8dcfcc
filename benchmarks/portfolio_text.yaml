- text->num: {_name: encode.sentence, scale: 2.0}
  text->extra: {_name: encode.ngrams, analyzer: both, scale: 1.0}
  num,extra->target: {_name: linear, C: 12.0}
  _needs: encode.sentence
- text->num: operate.drop
  text->extra: {_name: encode.ngrams, analyzer: both, scale: 1.0}
  num,extra->target: {_name: linear, C: 3.0}
  _needs: encode.ngrams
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
