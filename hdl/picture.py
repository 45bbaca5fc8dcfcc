"""A graphviz.Digraph that renders with no `dot` program, and in which all text stays text."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import graphviz

from hdl.writing import write_bytes, write_text

FONT = "Helvetica,Arial,sans-serif"
MAX_LINE = 60


class Picture(graphviz.Digraph):
    """A picture that shows in a notebook. `save` writes SVG, PNG, PDF or DOT, by the ending."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.graph_attr.update(fontname=FONT, nodesep="0.3", ranksep="0.25", pad="0.2")
        self.node_attr.update(fontname=FONT, fontsize="12", shape="box", style="rounded,filled")
        self.node_attr.update(color="#5b7fa6", fillcolor="#eaf1f8", height="0.3")
        self.edge_attr.update(fontname=FONT, fontsize="11", color="#7a7a7a", arrowsize="0.7")
        self._ids: dict[str, str] = {}

    def box(self, name: str, lines: Iterable[str], **style: str) -> None:
        self.node(self._id(name), _label(lines, r"\n"), **style)

    def caption(self, name: str, lines: Iterable[str]) -> None:
        """Add a pale box of left-aligned text, which arrows can lead through."""
        style = {"fontsize": "11", "style": "filled", "color": "#d5d5d5", "fillcolor": "#fafafa"}
        self.node(self._id(name), _label(lines, r"\l"), **style)

    def arrow(self, tail: str, head: str, lines: Iterable[str] = (), **style: str) -> None:
        self.edge(self._id(tail), self._id(head), _label(lines, r"\l") or None, **style)

    def pipe(
        self, format: str | None = None, *_: Any, encoding: str | None = None, **__: Any
    ) -> Any:
        import pygraphviz  # Its wheels carry the Graphviz engine.

        drawn = pygraphviz.AGraph(string=self.source).draw(format=format or self.format, prog="dot")
        return drawn.decode(encoding) if encoding else drawn

    def save(self, filename: Any = None, directory: Any = None, **options: Any) -> str:
        path = Path(directory or "", filename or self.filepath)
        if path.suffix.lower() in (".svg", ".png", ".pdf"):
            return self.render(outfile=path)
        if not (options.get("skip_existing") and path.exists()):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_text(path, self.source)
        return os.fspath(path)

    def render(
        self,
        filename: Any = None,
        directory: Any = None,
        view: bool = False,
        cleanup: bool = False,
        format: str | None = None,
        *,
        outfile: Any = None,
        **_: Any,
    ) -> str:
        """Render as graphviz does, but leave no source file beside the picture."""
        format = format or (Path(outfile).suffix[1:].lower() if outfile else self.format)
        path = Path(directory or "", outfile or f"{filename or self.filepath}.{format}")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, self.pipe(format))
        if view:
            graphviz.view(path)
        return os.fspath(path)

    def _id(self, name: str) -> str:
        # DOT would read a colon as a port and angle brackets as markup.
        usable = name.isascii() and name.isidentifier()
        return self._ids.setdefault(name, name if usable else str(len(self._ids)))


def _label(lines: Iterable[str], line_end: str) -> str:
    escaped = []
    for line in lines:
        line = line if len(line) <= MAX_LINE else line[: MAX_LINE - 1] + "…"
        line = "".join(char if char.isprintable() else " " for char in line)
        escaped.append(line.replace("\\", "\\\\").replace("&", "&amp;"))
    # Graphviz aligns a line by the mark that ends it, so the last needs one too.
    closing = line_end if len(escaped) > 1 else ""
    return graphviz.nohtml(line_end.join(escaped) + closing)
