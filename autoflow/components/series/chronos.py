"""The pretrained Chronos forecasters, run through their makers' package."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from autoflow import downloads, extras
from autoflow.components.base import hub
from autoflow.components.base.component import LEARNER, component
from autoflow.components.series.local_models import LOCAL_MODEL, LocalModel
from autoflow.components.series.pasts import Pasts
from autoflow.components.series.scaling import filled_context
from autoflow.related.ranges import Ranges
from autoflow.warning_filters import silenced


class Pretrained(NamedTuple):
    revision: str
    # One core's seconds for each patch of a series that it reads or forecasts.
    patch_seconds: float
    reads_covariates: bool = False


# The more accurate is first.
PRETRAINED = {
    "amazon/chronos-2": Pretrained("915ec4364a8c2ad819c5cbfaf17fb092943969b0", 0.004, True),
    "amazon/chronos-bolt-small": Pretrained("a910a04544e1ca518777f0ebc30f0ca2a0ea08bb", 0.001),
}
_FILES = ("config.json", "model.safetensors")
_PATCH, _CONTEXT, _BATCH = 16, 512, 32
_LOADING_SECONDS = 6.0
# The first batches are slower than the rest, so the pace is judged only after this long.
_SECONDS_TO_JUDGE = 2.0
_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_LOADING = threading.Lock()


@component("chronos", LEARNER, title="pretrained forecaster", **LOCAL_MODEL, extra="chronos")
class Chronos(LocalModel):
    """A pretrained Chronos forecaster. `model` is a name on the hub, or a folder.

    With `covariates`, a Chronos-2 also reads those that are numbers, each at a series' cost.
    """

    model: str = "amazon/chronos-bolt-small"
    # The commit of a model on the hub. The two built-in ones are pinned.
    revision: str | None = None
    context_length: int = _CONTEXT
    covariates: bool = True

    # The reader of an untrusted file sets this to False, and then nothing is downloaded.
    trusted = True

    def check(self) -> None:
        if not isinstance(self.model, str) or not self.model:
            raise ValueError(
                f"model is a name on the hub or a folder, as text; not {self.model!r}."
            )
        if not isinstance(self.context_length, Integral) or not 1 <= self.context_length <= 8_192:
            raise ValueError(f"context_length is from 1 to 8192, not {self.context_length!r}.")

    def prepare(self) -> None:
        self._folder()

    def forecast(self, rows: Pasts) -> np.ndarray:
        # Loading happens once in a process, so it is no reason to give up a forecast.
        seconds_left = self.deadline - time.monotonic()
        with downloads.only_if(self.trusted), _LOADING:
            pipeline = _load(self._folder())
        contexts = filled_context(rows, self.context_length)
        # Contexts are cut to whole patches, so that no series depends on the others in its batch.
        first = np.isnan(contexts).argmin(axis=1)
        lengths = np.minimum(
            -((first - self.context_length) // _PATCH) * _PATCH, self.context_length
        )
        forecasts = np.empty((len(contexts), rows.panel.horizon))
        names = list(rows.panel.covariates) if self.covariates and _is_chronos_2(pipeline) else []
        size = max(1, _BATCH // (1 + len(names)))
        started, done = time.monotonic(), 0
        for length in np.unique(lengths):
            alike = np.flatnonzero(lengths == length)
            for batch in np.array_split(alike, math.ceil(len(alike) / size)):
                own = replace(rows, ranges=Ranges(*(bound[batch] for bound in rows.ranges)))
                forecasts[batch] = self._run(
                    pipeline,
                    contexts[batch, -length:],
                    rows.panel.horizon,
                    _covariates_of(own, names, length),
                )
                done += len(batch) * length
                spent, share = time.monotonic() - started, done / lengths.sum()
                if share < 1 and spent > _SECONDS_TO_JUDGE and spent / share > seconds_left:
                    raise TimeoutError(
                        "chronos cannot forecast all series in time. Raise time_limit."
                    )
        return forecasts[rows.origin, rows.step - 1]

    def _run(
        self, pipeline: Any, contexts: np.ndarray, horizon: int, covariates: list[dict[str, Any]]
    ) -> np.ndarray:
        import torch

        # The network works in single precision, which a large level would use up.
        level = np.nanmean(contexts, axis=1, keepdims=True)
        unit = np.nanmean(np.abs(contexts - level), axis=1, keepdims=True)
        scaled = torch.from_numpy(
            ((contexts - level) / np.where(unit > 0, unit, 1)).astype(np.float32)
        )
        inputs = [{"target": own, **given} for own, given in zip(scaled, covariates)]
        with torch.inference_mode(), silenced():
            found = pipeline.predict_quantiles(
                inputs or list(scaled), prediction_length=horizon, quantile_levels=list(_LEVELS)
            )[0]
        quantiles = np.array([own.numpy().reshape(horizon, len(_LEVELS)) for own in found])
        if self.quantile_ is None:
            return level + unit * quantiles.mean(axis=2)
        weights = [np.interp(self.quantile_, _LEVELS, row) for row in np.eye(len(_LEVELS))]
        return level + unit * (quantiles @ weights)

    def _folder(self) -> Path:
        if Path(self.model).is_dir():
            if absent := [file for file in _FILES if not (Path(self.model) / file).is_file()]:
                raise hub.Unavailable(f"The folder {self.model!r} has no {absent[0]}.")
            return Path(self.model).resolve()
        _require_extra()
        pinned = PRETRAINED.get(self.model)
        revision = self.revision or (pinned.revision if pinned else None)
        if not all(hub.cached(self.model, revision, file) for file in _FILES):
            hub.download(self.model, revision, _FILES)
        if not (folder := hub.cached(self.model, revision, _FILES[-1])):
            raise hub.Unavailable(f"The model {self.model!r} has no {_FILES[-1]}.")
        return folder


def _is_chronos_2(pipeline: Any) -> bool:
    return type(pipeline).__name__ == "Chronos2Pipeline"


def _covariates_of(rows: Pasts, names: list[str], length: int) -> list[dict[str, Any]]:
    """Return each origin's covariates as Chronos-2 takes them, or nothing if there are none."""
    past = {name: rows.context(rows.panel.covariates[name], length) for name in names}
    future = {name: rows.future(name) for name in names if name in rows.panel.known}
    return [
        {
            "past_covariates": {name: values[at] for name, values in past.items()},
            "future_covariates": {name: values[at] for name, values in future.items()},
        }
        for at in range(len(rows.ranges.start) if names else 0)
    ]


def seconds(parameters: Mapping[str, Any], rows: Pasts) -> float:
    """Estimate one core's seconds to load the model that `parameters` name, and forecast rows."""
    model = PRETRAINED.get(str(parameters.get("model")), PRETRAINED[Chronos.model])
    read = np.ceil(np.minimum(rows.ranges.lengths, _CONTEXT) / _PATCH)
    patches = float((read + 1 + math.ceil(rows.panel.horizon / _PATCH)).sum())
    if model.reads_covariates and parameters.get("covariates", True):
        patches *= 1 + len(rows.panel.covariates)
    return _LOADING_SECONDS + patches * model.patch_seconds


def most_accurate(is_affordable: Callable[[Mapping[str, Any]], bool]) -> dict[str, Any] | None:
    """Return the parameters of the best built-in model that is affordable, if one is."""
    options = (
        {"model": name, "covariates": covariates}
        for name, model in PRETRAINED.items()
        for covariates in (model.reads_covariates, False)
    )
    return next(filter(is_affordable, options), None)


def _require_extra() -> None:
    if not extras.is_installed("chronos"):
        raise hub.Unavailable(f"chronos {extras.install_hint('chronos')}")


@lru_cache(2)
def _load(folder: Path) -> Any:
    _require_extra()
    from chronos import BaseChronosPipeline
    from transformers.utils import logging

    shows_progress = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        # Nothing is fetched from here on, and no code or pickle in the folder is run.
        return BaseChronosPipeline.from_pretrained(
            folder, local_files_only=True, trust_remote_code=False, use_safetensors=True
        )
    finally:
        if shows_progress:
            logging.enable_progress_bar()
