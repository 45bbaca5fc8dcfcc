"""The record that describes a component, and the shorthands for writing its search space."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from typing import Any, ClassVar, TypeVar, dataclass_transform

from sklearn.base import BaseEstimator

from autoflow.manager.profile import Profile
from autoflow.manager.table import PAST
from autoflow.records import ComponentState, SavedAsCatalogueEntry, SavedAsComponent
from autoflow.saving.pickles import PickledAsData

STEP, SPLIT, ROUTE, LEARNER, TARGET_STEP = "step", "split", "route", "learner", "target step"
# This is the role of a user's class. The edge that it stands on decides what it is.
USER = "foreign"

# These are the families of learners, which `_for` and `_default_for` accept beside learners' names.
BOOSTING, FORESTS, DENSE = "boosting", "forests", "dense"
# A learner of this family forecasts each series from its own past, and so needs no training.
LOCAL = "local"

Class = TypeVar("Class", bound=type)


def everything(kind: str, profile: Profile | None) -> bool:
    return True


def pasts(kind: str, profile: Profile | None) -> bool:
    """Select the pasts of series. They bypass every step that does not take exactly this."""
    return kind == PAST


@dataclass(frozen=True, eq=False)
class Component(SavedAsCatalogueEntry):
    """An entry of the catalogue: what the space and the search know of a step or a learner."""

    name: str
    role: str
    factory: Any
    space: Mapping[str, Any] = field(default_factory=dict)
    # A few plain words that pictures and the report put beside its name.
    title: str = ""
    # What it keeps of single training rows once it is fitted, if anything. The report says so.
    holds_rows: str = ""
    # A step works on the columns that `takes` selects, and the rest pass through. `emits` is the
    # kind of its output, and `keeps_input` says whether its input passes through as well.
    takes: Callable[[str, Profile | None], bool] = everything
    emits: str | None = None
    imputes_missing: bool = False
    keeps_input: bool = False
    reads_target: bool = False
    # These say what a learner is and takes. `accepts_gaps`, a saved name, is about missing values.
    family: str = ""
    accepts_gaps: bool = False
    accepts_native: bool = False
    accepts_sparse: bool = False
    # This names the parameter that trades time for accuracy. Time grows as its value to this power.
    cost_parameter: tuple[str, int] | None = None
    # Whether it honours monotonic constraints. For a step, that means that a constrained column
    # keeps the order of its values, and feeds no other column.
    keeps_order: bool = False
    # Whether it has an ONNX form.
    portable: bool = True
    # Whether it works only with a time column.
    needs_time: bool = False
    # Whether a step on the target serves classifiers too.
    takes_classes: bool = False
    # A learner's parameters that have no effect unless native categories reach it.
    native_only: tuple[str, ...] = ()
    extra: str = ""
    # Parameters of which only one may be set.
    exclusive: tuple[str, ...] = ()

    @property
    def reads_times(self) -> bool:
        """Whether it reads each row's time at predict, as a step that extends a trend does."""
        return self.needs_time and getattr(self.factory, "reads_times", False)

    def saved_fields(self) -> dict[str, Any] | None:
        # A stored workflow follows the catalogue of the release that opens it.
        if self.role != USER:
            return None
        values = ((each, getattr(self, each.name)) for each in fields(self))
        return {each.name: value for each, value in values if value != each.default}

    def __reduce_ex__(self, protocol: Any) -> Any:
        return super().__reduce_ex__(protocol) if self.role == USER else (built_in, (self.name,))


BUILT_IN: dict[str, Component] = {}


def built_in(name: str) -> Component:
    return BUILT_IN[name]


@dataclass_transform(eq_default=False)
class Algorithm(PickledAsData, SavedAsComponent, BaseEstimator):
    """A scikit-learn estimator whose annotated attributes are its parameters."""

    # The attributes that it learns, each with its meaning, beside those of its base classes. With
    # its catalogue name and its parameters they are all that is saved, so they hold only data.
    learnt: ClassVar[Mapping[str, str]] = {}
    # A slow step should settle for less work by this time, on the monotonic clock.
    deadline = math.inf

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclass(cls, repr=False, eq=False)  # type: ignore[call-overload]

    def check(self) -> None:
        """Raise ValueError if the parameters cannot work together."""

    def prepare(self) -> None:
        """Fetch what it needs, before a search's time counts. Raise ValueError if that fails."""

    def setup_seconds(self, profiles: Sequence[Profile]) -> float:
        """Estimate the seconds of one core that these columns cost once, for all folds together."""
        return 0.0

    def has_learnt(self) -> bool:
        """Tell whether a fitted step or learner found any columns to work on."""
        return True

    def check_learnt(self) -> None:
        """Raise ValueError if what a file says that it learnt cannot be so."""

    @classmethod
    def all_learnt(cls) -> dict[str, str]:
        declared = (vars(base).get("learnt", {}) for base in reversed(cls.__mro__))
        return {name: meaning for own in declared for name, meaning in own.items()}

    @classmethod
    def catalogue_name(cls) -> str | None:
        entry = getattr(cls, "component", None)
        return entry.name if entry and entry.factory is cls else None

    def saved_state(self) -> ComponentState | None:
        if (name := self.catalogue_name()) is None:
            return None
        parameters, learnt = _saved_attributes(type(self))  # type: ignore[arg-type]
        attributes = vars(self)
        for key in attributes.keys() - learnt:
            is_learnt = key.endswith("_") and not key.startswith("_")
            if is_learnt and not isinstance(getattr(type(self), key, None), cached_property):
                return None  # It has learnt something that it does not declare.
        return ComponentState(
            name,
            {key: attributes[key] for key in parameters},
            {key: attributes[key] for key in learnt if key in attributes},
        )


@cache
def _saved_attributes(cls: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return tuple(each.name for each in fields(cls)), tuple(cls.all_learnt())


def component(name: str, role: str, **about: Any) -> Callable[[Class], Class]:
    """Put a class in the catalogue. A searched parameter's default is the class's own."""

    def add(cls: Any) -> Any:
        space = about.pop("space", {})
        space = {key: {"_default": getattr(cls, key), **value} for key, value in space.items()}
        cls.component = BUILT_IN[name] = Component(name, role, cls, space, **about)
        return cls

    return add


def choice(*options: Any, **keys: Any) -> dict[str, Any]:
    return {"_type": "choice", "_value": list(options), **keys}


def uniform(low: float, high: float, **keys: Any) -> dict[str, Any]:
    whole = isinstance(low, int) and isinstance(high, int)
    return {"_type": "int_uniform" if whole else "uniform", "_value": [low, high], **keys}


def loguniform(low: float, high: float, **keys: Any) -> dict[str, Any]:
    written = uniform(low, high, **keys)
    return {**written, "_type": written["_type"].replace("uniform", "loguniform")}
