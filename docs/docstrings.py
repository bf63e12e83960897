"""A Sphinx extension that completes each docstring's Parameters from those of its public module.

A parameter that many functions share, such as `rng`, is described once, in the module's docstring. A function
leaves it out, or lists it with the words "See `fastcov`."
"""

import importlib
import inspect
import re

from fastcov import jit

_SECTION = re.compile(r"^Parameters\n-+\n(.*?)(?=\n\n|\Z)", re.DOTALL | re.MULTILINE)
_ENTRY = re.compile(r"^(\S[^:\n]*?)((?: : .*)?(?:\n +.*)+)", re.MULTILINE)
_HEADING = re.compile(r"^.+\n---+$|\Z", re.MULTILINE)


def described(docstring):
    """Each parameter that has a description, with the text that follows its name."""
    section = _SECTION.search(docstring or "")
    entries = _ENTRY.findall(section[1]) if section else []
    entries = [(names, text) for names, text in entries if text.strip() != "See `fastcov`."]
    return {name.lstrip("*"): text for names, text in entries for name in names.split(", ")}


def is_result(item):
    """Whether it is a class that users get from a function, and never call."""
    endings = "Difference", "Edges", "Posterior", "Summary", "Warning", "Weighted"
    return inspect.isclass(item) and item.__name__.endswith(endings)


def parameters(path, item):
    """The text for each parameter of the public `item`, or None where there is none."""
    if not callable(item) or is_result(item):
        return {}
    top, part, *_ = path.split(".")
    package = importlib.import_module(top)
    module = getattr(package, part) if inspect.ismodule(getattr(package, part)) else package
    texts = described(inspect.getdoc(module)) | described(inspect.getdoc(item))
    return {name: texts.get(name) for name in inspect.signature(item).parameters if name != "self"}


def _complete(app, kind, path, item, options, lines):
    if path.startswith("fastcov.jit.") and isinstance(item, int):
        lines[:] = [jit.explain(item)[0].upper() + jit.explain(item)[1:] + ".", ""]
        return
    docstring = _SECTION.sub("", "\n".join(lines))
    entries = []
    for name, text in ({} if kind == "module" else parameters(path, item)).items():
        if entries and entries[-1][1] is text:  # they were described together
            entries[-1][0].append(name)
        else:
            entries.append(([name], text or ""))
    if entries:
        section = "\n".join(
            ["\n\nParameters\n----------", *(", ".join(names) + text for names, text in entries)]
        )
        docstring = _HEADING.sub(lambda heading: f"{section}\n\n{heading[0]}", docstring, count=1)
    lines[:] = docstring.split("\n")


def _hide_constructor(app, kind, path, item, *_):
    return ("", None) if kind == "class" and is_result(item) else None


def setup(app):
    app.connect("autodoc-process-docstring", _complete, priority=400)  # before napoleon reads the sections
    app.connect("autodoc-process-signature", _hide_constructor)
    return {"parallel_read_safe": True}
