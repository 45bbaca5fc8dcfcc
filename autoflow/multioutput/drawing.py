"""A picture of which workflows serve which targets."""

from __future__ import annotations

from autoflow.multioutput.outcome import TargetsSearch
from hdl.drawing import END_STYLE
from hdl.edges import SOURCE
from hdl.picture import Picture

# Beyond this many, the targets are drawn as one box.
_MAX_TARGETS = 16
_JOINT_STYLE = {"fillcolor": "#e3edf8", "color": "#3b6ea5"}
_SEPARATE_STYLE = {"fillcolor": "#e3f2e1", "color": "#5a9a55"}


def draw_targets(record: TargetsSearch) -> Picture:
    """Draw each member, and an arrow as thick as its weight to each target that it serves."""
    picture, count = Picture(), len(record.each)
    picture.graph_attr.update(rankdir="LR", nodesep="0.15", ranksep="1.2")
    picture.box(SOURCE, [SOURCE], **END_STYLE)
    weights_by_box = {f"{count} targets": record.weights}
    if count <= _MAX_TARGETS:
        weights_by_box = {str(own.target_name): own.weights for own in record.each}
    for number, weight in sorted(record.weights.items(), key=lambda item: -item[1]):
        trial, is_joint = record.trials[number], number in record.joint
        fitted = "all targets at once" if is_joint else "each target alone"
        lines = [f"{trial.learner} (trial {number})", fitted, f"mean weight {weight:.0%}"]
        picture.box(f"trial_{number}", lines, **(_JOINT_STYLE if is_joint else _SEPARATE_STYLE))
        picture.arrow(SOURCE, f"trial_{number}", color="#b5b5b5")
    for at, (name, weights) in enumerate(weights_by_box.items()):
        picture.box(f"target_{at}", [name], **END_STYLE)
        for number, weight in weights.items():
            color = (_JOINT_STYLE if number in record.joint else _SEPARATE_STYLE)["color"]
            width = f"{0.3 + 5 * weight:.1f}"
            picture.arrow(
                f"trial_{number}",
                f"target_{at}",
                color=f"{color}80",
                penwidth=width,
                arrowhead="none",
            )
    return picture
