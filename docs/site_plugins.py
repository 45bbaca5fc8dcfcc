"""What MkDocs needs to build the manual as a site: `mkdocs build`.

The pages are written to be read in the repository, and so link to files outside this folder. The
hooks give each such file a page of the site, and point the links there.
"""

import inspect
import posixpath
import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parent.parent
# The repository's files that are pages of their own, and their paths in the site.
PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
# The path of a relative link, without its anchor.
LINK = re.compile(r"(?<=\]\()[^):#]+(?=[#)])")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add a page for each file outside this folder that the manual links to."""
    manual = [path.relative_to(ROOT).as_posix() for path in (ROOT / "docs").rglob("*.md")]
    linked = {
        _resolved(link, path) for path in [*manual, *PAGES] for link in LINK.findall(_read(path))
    }
    for path in sorted({*PAGES, *linked}):
        if not path.startswith("docs/"):
            files.append(File.generated(config, _in_site(path), content=_as_markdown(path)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """Turn links between the repository's files into links between the site's pages."""
    here = page.file.src_uri
    if here.startswith("source/"):
        return markdown
    origin = next((path for path, uri in PAGES.items() if uri == here), f"docs/{here}")

    def relinked(link: re.Match[str]) -> str:
        return posixpath.relpath(_in_site(_resolved(link[0], origin)), posixpath.dirname(here))

    return LINK.sub(relinked, markdown)


def _resolved(link: str, origin: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(origin), link))


def _in_site(path: str) -> str:
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return PAGES.get(path, f"source/{path}.md")


def _as_markdown(path: str) -> str:
    if path.endswith(".md"):
        return _read(path)
    return f"# {path}\n\n```{Path(path).suffix[1:]}\n{_read(path)}```\n"


def _read(path: str) -> str:
    return (ROOT / path).read_text(encoding="utf-8")


class ComposedDocstrings(griffe.Extension):
    """Gives the API reference the docstring of a class that assigns its own `__doc__`."""

    def on_class_members(self, *, cls: griffe.Class, agent: Any, **_: Any) -> None:
        if "__doc__" in cls.members:
            text = inspect.cleandoc(griffe.dynamic_import(cls.path).__doc__)
            cls.docstring = griffe.Docstring(
                text,
                parent=cls,
                parser=agent.docstring_parser,
                parser_options=agent.docstring_options,
            )
