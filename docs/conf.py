"""Sphinx's configuration. `make docs` builds the manual, and fails on any warning.

The source folder is the project's root, so that a relative link works both in the site and where
the repository is browsed.
"""

import sys
from importlib.metadata import version as version_of
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = "demur"
release = version_of("demur")
root_doc = "docs/index"
include_patterns = ["*.md", "docs/**"]
exclude_patterns = [".*", "build"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc", "generate_reference"]

html_theme = "furo"
html_title = f"demur {release}"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_show_copyright = html_copy_source = False
myst_heading_anchors = 3
default_role = "literal"
smartquotes = False  # They would turn the two hyphens of a flag into a dash.

autodoc_default_options = {"members": True}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

numpydoc_show_class_members = False
# Sections must be numpydoc's and in its order, and every parameter must be described.
numpydoc_validation_checks = {"GL06", "GL07", "GL08", "PR01", "PR02", "PR07", "PR09", "SS01"}
numpydoc_validation_exclude = {
    # Their parameters are generated from `learners/config.py`, where each must have its help.
    r"^demur\.(Classifier|Scored|Wrapped|Vote|AbstainBoost|Drift\w+)$",
    # Users get these and do not construct them. numpydoc cannot see their fields' docstrings.
    r"^demur\.(Model|Outcome|ActionOutcome|client\.Refused)$",
    r"^demur\.Decisions?\b",
    # Their parameters are the papers' symbols, which the papers' pages explain.
    r"^demur\.(abstention|drift)\b",
}
