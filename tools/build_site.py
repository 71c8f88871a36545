"""Build the course, the manual and an API reference into static pages, with Sphinx.

    python tools/build_site.py [FOLDER]

The lessons are not run: their saved outputs are shown. A broken link fails the build.
"""

import argparse
import inspect
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from sphinx.cmd.build import build_main

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

from support import public_api  # noqa: E402

# The pages, and the files that they link to.
FILES = ("CHANGELOG.md", "LICENSE", "README.md")
FOLDERS = ("benchmarks", "docs", "examples", "notebooks", "workbench")
CONFIGURATION = {
    "project": "workbench",
    "author": "The workbench authors",
    "copyright": "The workbench authors",
    "extensions": ["myst_nb"],
    "include_patterns": ["*.md", "api/*.md", "docs/*.md", "notebooks/*.md", "notebooks/*.ipynb"],
    "html_theme": "furo",
    "html_title": "workbench",
    "html_sourcelink_suffix": "",  # So that a lesson's source downloads as a notebook.
    "html_static_path": ["static"],
    "html_css_files": ["outputs.css"],
    "highlight_language": "none",
    "myst_enable_extensions": ["dollarmath"],
    "myst_dmath_double_inline": True,
    "myst_heading_anchors": 4,
    "nb_execution_mode": "off",
    # A widget is blank without a kernel, and each leaves a static output beside it.
    "nb_mime_priority_overrides": [("html", "application/vnd.jupyter.widget-view+json", None)],
    "toc_object_entries_show_parents": "hide",
}
# Room for lines of 100 characters, and cards that keep their own colours and size.
STYLE = """\
@media (min-width: 82em) { .content { width: 54em; } }
.cell_output { overflow-x: auto; }
.cell_output .text_html { font-size: 14px; }
div.cell_output table, div.cell_output tbody tr { color: inherit; background: none; }
"""


def toctree(caption: str, pages: list[str]) -> str:
    return "\n".join(["", "```{toctree}", f":caption: {caption}", ":hidden:", *pages, "```", ""])


def entry(name: str, value: object, members: dict[str, object], role: str = "function") -> str:
    """A directive that documents one object. Docstrings are Markdown already."""
    is_function = public_api.is_function(value)
    if isinstance(value, type):
        role = "class"
    elif not is_function:
        role = "attribute" if role == "method" else "data"
    # Not an inherited docstring: every layer's `forward` would repeat that of `Module`.
    text = value.__doc__ if is_function or isinstance(value, property) else ""
    parts = [
        inspect.cleandoc(text or ""),
        *(entry(key, member, {}, "method") for key, member in members.items()),
    ]
    fence = "`" * (5 if members else 4)
    heading = f"{fence}{{py:{role}}} {name}{public_api.parameters(value)}"
    return "\n\n".join([heading, *parts, fence])


def write_reference(folder: Path) -> list[str]:
    """A page for each module, of the names that the library promises to keep."""
    objects, owned = public_api.public_objects(), defaultdict(dict)
    for path, value in objects.items():
        owner, _, name = path.rpartition(".")
        owned[owner][name] = value
    pages = {"wb.Tensor": ("wb", {"Tensor": owned["wb"].pop("Tensor")})}
    pages |= {owner: (owner, names) for owner, names in owned.items() if owner not in objects}
    folder.mkdir()
    for title, (module, names) in pages.items():
        entries = [entry(name, x, owned.get(f"{module}.{name}", {})) for name, x in names.items()]
        parts = [f"# {title}", f"```{{py:currentmodule}} {module}\n```", *entries]
        (folder / f"{title}.md").write_text("\n\n".join(parts), encoding="utf-8")
    return [f"api/{title}" for title in sorted(pages)]


def write_source(source: Path) -> None:
    for name in FILES:
        shutil.copy(ROOT / name, source)
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns(".*", "__py*"))
    (source / "static").mkdir()
    (source / "static" / "outputs.css").write_text(STYLE)
    (source / "conf.py").write_text(f"globals().update({CONFIGURATION!r})")

    readme = (source / "README.md").read_text(encoding="utf-8")
    (source / "README.md").unlink()
    lessons = [f"notebooks/{path.stem}" for path in sorted(source.glob("notebooks/[0-9]*.ipynb"))]
    # In the order of the README's table, which is the last place where it links to each.
    manual = sorted((f"docs/{path.stem}" for path in source.glob("docs/*.md")), key=readme.rfind)
    contents = [
        toctree("Course", ["notebooks/README", *lessons]),
        toctree("Manual", [*manual, "CHANGELOG"]),
        toctree("API reference", write_reference(source / "api")),
    ]
    (source / "index.md").write_text(readme + "".join(contents), encoding="utf-8")
    for page in source.glob("*/*.md"):
        text = re.sub(r"\(\.\./README\.md", "(../index.md", page.read_text(encoding="utf-8"))
        page.write_text(text, encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "build" / "site")
    site = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        source.mkdir()
        write_source(source)
        options = ["--quiet", "--fail-on-warning", "--doctree-dir", str(Path(scratch, "doctrees"))]
        status = build_main([*options, str(source), str(site)])
    print(f"{'Built with faults' if status else 'Built'}: {site / 'index.html'}")
    return status


if __name__ == "__main__":
    sys.exit(main())
