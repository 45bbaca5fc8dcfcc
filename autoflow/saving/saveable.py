"""The base of every estimator that can be saved, and `load`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from autoflow import downloads, warning_filters
from autoflow.saving import lookup, model_file
from autoflow.saving.pickles import PickledAsData
from autoflow.saving.user_objects import Unloaded


class Saveable(PickledAsData, BaseEstimator):
    """An estimator that `save` writes and `load` reads.

    A new kind subclasses this, is exported by `autoflow`, and keeps all that it learns in `_record`
    and `_parts`, which are made of records. A file names the kind as `autoflow` exports it.
    """

    # What was searched and chosen. `refit` needs only this.
    _record: Any
    # What was fitted. It is None after `load(path, fitted=False)`.
    _parts: Any
    # It is False for a model that `load` did not trust.
    _trusted = True

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `load` reads."""
        if not hasattr(self, "_record"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        if self._parts is None:
            raise NotFittedError("This model was loaded with fitted=False. Call refit(X, y) first.")
        kind = next(filter(None, map(lookup.public_name, type(self).__mro__)))
        contents = model_file.Contents(kind, self._portable_settings(), self._record, self._parts)
        model_file.write(path, contents, self._outline())

    def _outline(self) -> dict[str, Any]:
        """Describe the fitted model for people who read the file's manifest."""
        return {}

    def _check_saved(self) -> None:
        """Raise ValueError if a file's `_record` or `_parts` is not of this kind of estimator."""

    def _try_out(self) -> None:
        """Raise if the parts of an untrusted file do not fit together, as by predicting."""

    @contextmanager
    def _training(self) -> Iterator[None]:
        """`fit` and `refit` run within this block."""
        self._require_loaded(*model_file.TRAINING_SETTINGS)
        with warning_filters.preserved(), downloads.only_if(self._trusted):
            yield

    def _require_loaded(self, *settings: str) -> None:
        for name in settings:
            if isinstance(value := getattr(self, name, None), Unloaded):
                raise ValueError(
                    f"This needs the model's {name}, which was not loaded. {value.reason} "
                    f"Or give it anew, with set_params({name}=...)."
                )

    def __sklearn_clone__(self) -> Self:
        settings = self._portable_settings()
        copy = type(self)(**{name: clone(value, safe=False) for name, value in settings.items()})
        if "client" in settings:
            # A client is a connection, so it is shared and never copied.
            copy.client = self.client
        if not self._trusted:
            copy._trusted = False
        return copy

    def _pickled_attributes(self) -> dict[str, Any]:
        return super()._pickled_attributes() | self._portable_settings()

    def _portable_settings(self) -> dict[str, Any]:
        """Return the parameters, with None for a Dask client and for a generator of folds."""
        settings = self.get_params(deep=False)
        if "client" in settings:
            settings["client"] = None
        if hasattr(settings.get("cv"), "__next__"):
            settings["cv"] = None
        return settings


def load(path: str | os.PathLike[str], *, fitted: bool = True, trusted: bool = False) -> Any:
    """Read a model that `save` wrote.

    Parameters
    ----------
    path : str or path
        The model's file.
    fitted : bool
        With False the fitted steps and learners are left out, and `refit` makes them anew.
    trusted : bool
        By default nothing in the file is unpickled, run or downloaded, and a model that needs a
        step or learner of your own is refused. Pass True for a file whose author you trust.

    Returns
    -------
    estimator
        A model of the class that was saved.
    """
    with warning_filters.preserved():
        contents, libraries = model_file.read(path, fitted, trusted)
        with model_file.explaining_errors(path):
            model = _estimator_of(contents)
            if not trusted:
                model._trusted = False
            if fitted and not trusted:
                _check_by_running(model)
    model_file.warn_of_other_libraries(path, libraries, contents)
    return model


def _estimator_of(contents: model_file.Contents) -> Saveable:
    kind = lookup.public(contents.kind) if contents.kind in lookup.public("__all__") else None
    if not (isinstance(kind, type) and issubclass(kind, Saveable)):
        raise ValueError(f"it names the unknown estimator {contents.kind!r:.80}")
    try:
        model = kind(**contents.settings)
    except TypeError as error:
        raise ValueError(f"its settings are not those of {contents.kind}: {error}") from error
    model._record, model._parts = contents.record, contents.fitted
    model._check_saved()
    return model


def _check_by_running(model: Saveable) -> None:
    """Each part has checked itself. Whether they fit together shows when rows go through."""
    try:
        with warning_filters.silenced():
            model._outline()
            model._try_out()
    except Exception as error:
        raise ValueError(f"its parts do not fit together: {error!s:.200}") from error
