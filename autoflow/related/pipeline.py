"""The scikit-learn parts with which `to_code()` writes a workflow that reads related tables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from autoflow.manager.frames import as_frame
from autoflow.related.feature_set import RelatedFeatures, check_tables_are_given
from autoflow.related.features import Aggregate, Feature, parts_of
from autoflow.related.linking import link_tables
from autoflow.related.links import Related
from autoflow.related.schema import beside
from autoflow.saving.pickles import PickledAsData


class _WithTables(NamedTuple):
    X: Any
    related: Any


class WithFeatures(NamedTuple):
    """What `AddFeatures` passes on at fit: the rows with their features, and how those are made."""

    frame: pd.DataFrame
    made: RelatedFeatures


class RelatedPipeline(Pipeline):
    """A pipeline that starts with `AddFeatures`, and whose methods take `related`."""

    def fit(self, X: Any, y: Any = None, *, related: Any = None, **params: Any) -> Any:
        return super().fit(_WithTables(X, related), y, **params)

    def predict(self, X: Any, *, related: Any = None) -> Any:
        return super().predict(_WithTables(X, related))

    def predict_proba(self, X: Any, *, related: Any = None) -> Any:
        return super().predict_proba(_WithTables(X, related))

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, related: Any = None
    ) -> Any:
        return super().score(_WithTables(X, related), y, sample_weight)


class AddFeatures(PickledAsData, TransformerMixin, BaseEstimator):
    """Adds `features` to the main rows. `links` has each table's arguments of `Related`."""

    def __init__(
        self,
        links: Mapping[str, Mapping[str, Any]],
        features: Mapping[str, Feature],
        time_column: Any = None,
    ) -> None:
        self.links = links
        self.features = features
        self.time_column = time_column

    def fit(self, X: Any, y: Any = None) -> AddFeatures:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None, **_: Any) -> WithFeatures:
        X, given = X if isinstance(X, _WithTables) else (X, None)
        check_tables_are_given(given, list(self.links))
        frame, related = as_frame(X), {}
        for name, link in self.links.items():
            table = (given or {})[name]
            related[name] = Related(table.table if isinstance(table, Related) else table, **link)
        tables, readers = link_tables(frame, related, self.time_column)
        # A level that was common in the search's rows may be rare in these.
        for part in (part for feature in self.features.values() for part in parts_of(feature)):
            if isinstance(part, Aggregate) and part.category and part.level is not None:
                table, label = part.category
                readers[table] = readers[table].with_level(label, part.level)
        self.made_ = RelatedFeatures.of(tables, readers, dict(self.features))
        return WithFeatures(beside(frame, self.made_.from_tables(tables)), self.made_)

    def transform(self, X: Any) -> pd.DataFrame:
        X, given = X if isinstance(X, _WithTables) else (X, None)
        frame = as_frame(X)
        given = given and {name: given.get(name) for name in self.links}
        return beside(frame, self.made_.compute(frame, given))
