"""Sphinx's settings. Build the manual with `python -m sphinx -W -E docs build/manual`."""

import sys
from pathlib import Path

import fastcov

sys.path.insert(0, str(Path(__file__).parent))

project, copyright, release = "fastcov", "the fastcov developers", fastcov.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "docstrings"]
default_role = "py:obj"
myst_heading_anchors = 3
smartquotes_action = "D"  # dashes only: quoted strings must stay as they are typed

add_module_names = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give types with their shapes
maximum_signature_line_length = 200
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme, html_title = "furo", f"fastcov {release}"
html_static_path, html_css_files = ["_static"], ["manual.css"]
html_copy_source = html_show_sphinx = False
