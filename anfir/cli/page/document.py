"""Joins the data, the style and the scripts into one file that needs no network."""

import json
import re
from importlib import resources

# In order of dependence. They share one scope.
_SCRIPTS = "dom", "model", "columns", "layout", "drawing", "details", "main"


def _read(path: str) -> str:
    return resources.files(__package__).joinpath(path).read_text("utf-8")


def document(data: object) -> str:
    dagre = _read("vendor/dagre.min.js").partition("//# sourceMappingURL")[0]
    parts = {
        "STYLE": _read("static/page.css"),
        "VENDOR": f"/* dagre\n{_read('vendor/dagre.LICENSE')}*/\n{dagre}",
        "SCRIPT": "\n".join(_read(f"static/{name}.js") for name in _SCRIPTS),
        # Without `<`, users' text cannot close the element that holds it.
        "DATA": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    }
    # One substitution, so that a placeholder in users' text is not expanded.
    return re.sub(r"/\*([A-Z]+)\*/", lambda found: parts[found[1]], _read("static/page.html"))
