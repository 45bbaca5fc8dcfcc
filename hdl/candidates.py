"""What an edge carries: candidates, each a chain of one or more steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from hdl.errors import HDLError, located, nearest
from hdl.parameters import Parameter, parse_parameters

STEP_KEYS = ("_name", "_vanilla")
CANDIDATE_KEYS = ("_chain", "_for", "_default_for")


@dataclass(frozen=True)
class Step:
    """One algorithm: a name or a user's `instance`, with its constants and searched parameters."""

    name: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    # Whether the component's own search ranges are left out.
    vanilla: bool = False
    instance: Any = None
    # The catalogue entry of the name. The language only carries it, for whoever binds the names.
    component: Any = field(default=None, compare=False, repr=False)

    def to_dict(self) -> Any:
        name = self.name if self.instance is None else self.instance
        if not self.parameters and not self.vanilla:
            return name
        written = {"_name": name, "_vanilla": True} if self.vanilla else {"_name": name}
        for key, value in self.parameters.items():
            written[key] = value.to_dict() if isinstance(value, Parameter) else value
        return written


@dataclass(frozen=True)
class Candidate:
    """A chain of steps that may be chosen for an edge.

    `label` is unique on its edge. `only_for` and `default_for` are its `_for` and `_default_for`.
    """

    steps: tuple[Step, ...]
    label: str = ""
    only_for: tuple[str, ...] = ()
    default_for: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return "|".join(step.name for step in self.steps)

    def to_dict(self) -> Any:
        steps = [step.to_dict() for step in self.steps]
        pairs = (("_for", self.only_for), ("_default_for", self.default_for))
        for_learners = {key: list(learners) for key, learners in pairs if learners}
        if all(isinstance(step, str) for step in steps):
            steps = [self.name]
        if len(steps) > 1:
            return {"_chain": steps, **for_learners}
        if not for_learners:
            return steps[0]
        step = steps[0] if isinstance(steps[0], dict) else {"_name": steps[0]}
        return {**step, **for_learners}


def parse_candidates(written: Any) -> tuple[Candidate, ...]:
    listed = written if isinstance(written, list | tuple) else [written]
    if not listed:
        raise HDLError("the list of candidates is empty. Name one, or remove the edge.")
    return labelled([_parse_candidate(candidate) for candidate in listed])


def labelled(candidates: Sequence[Candidate]) -> tuple[Candidate, ...]:
    """Label each candidate by its name, and repeated names as "linear #2" and so on."""
    seen: Counter[str] = Counter()
    result = []
    for candidate in candidates:
        seen[candidate.name] += 1
        suffix = f" #{seen[candidate.name]}" if seen[candidate.name] > 1 else ""
        result.append(replace(candidate, label=candidate.name + suffix))
    return tuple(result)


def _parse_candidate(written: Any) -> Candidate:
    if not isinstance(written, Mapping):
        return Candidate(_parse_steps(written))
    rest = {key: value for key, value in written.items() if key not in ("_for", "_default_for")}
    return Candidate(
        _parse_steps(rest),
        only_for=_parse_learners(written, "_for"),
        default_for=_parse_learners(written, "_default_for"),
    )


def _parse_learners(written: Mapping[str, Any], key: str) -> tuple[str, ...]:
    names = written.get(key, [])
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise HDLError(f"`{key}` takes a list of learners' names, not {names!r}.")
    return tuple(names)


def _parse_steps(written: Any) -> tuple[Step, ...]:
    if isinstance(written, str):
        names = [name.strip() for name in written.split("|")]
        if not all(names):
            raise HDLError(f"{written!r} has an empty name. Write 'name' or 'first|second'.")
        return tuple(map(Step, names))
    if isinstance(written, Mapping):
        return _parse_chain(written) if "_chain" in written else _parse_named(written)
    if isinstance(written, type):
        raise HDLError(f"{written.__name__} is a class. Pass an instance: {written.__name__}().")
    if hasattr(written, "fit"):
        return (Step(type(written).__name__, instance=written),)
    raise HDLError(
        f"{written!r} is no candidate. Write a name, a dict with `_name` or `_chain`, "
        "or an object with a fit method."
    )


def _parse_chain(written: Mapping[str, Any]) -> tuple[Step, ...]:
    chain = written["_chain"]
    if len(written) > 1:
        extra = next(key for key in written if key != "_chain")
        raise HDLError(f"{extra!r} cannot stand beside `_chain`. Put it in one of the steps.")
    if not isinstance(chain, list | tuple) or not chain:
        raise HDLError(f"`_chain` takes a list of steps, not {chain!r}.")
    return tuple(step for link in chain for step in _parse_steps(link))


def _parse_named(written: Mapping[str, Any]) -> tuple[Step, ...]:
    for key in written:
        if key in CANDIDATE_KEYS:
            raise HDLError(f"`{key}` belongs to the whole chain. Put it beside `_chain`.")
        if str(key).startswith("_") and key not in STEP_KEYS:
            raise HDLError(f"unknown key {key!r}. {nearest(key, STEP_KEYS + CANDIDATE_KEYS)}")
    if "_name" not in written or isinstance(written["_name"], Mapping):
        raise HDLError("a candidate written as a dict needs a `_name` or a `_chain`.")
    steps = _parse_steps(written["_name"])
    given = {key: value for key, value in written.items() if key not in STEP_KEYS}
    vanilla = written.get("_vanilla", False)
    if not isinstance(vanilla, bool):
        raise HDLError(f"`_vanilla` is True or False, not {vanilla!r}.")
    if given and len(steps) > 1:
        raise HDLError("parameters belong to one step. Write the chain with `_chain`.")
    with located(steps[0].name):
        parameters = parse_parameters(given)
    return tuple(replace(step, parameters=parameters, vanilla=vanilla) for step in steps)
