"""Sphinx settings. The build uses no network."""

from importlib import metadata

from docutils.utils import get_source_line

project = "skdrift"
release = metadata.version(project)

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates", "examples"]
templates_path = ["_templates"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    # Methods are listed unless they come from one of these.
    "inherited-members": "BaseEstimator, Kernel, Module, _MetadataRequester",
    "exclude-members": "get_metadata_routing, get_params, set_params, "
    "set_output, set_fit_request, set_predict_request, set_score_request",
}
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"plot_\w+\.py$",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
}

html_theme = "furo"
html_title = project
html_show_copyright = False


def unlink_inherited(app, env, node, text):
    """scikit-learn's docstrings cite its own manual, which is not at hand."""
    source = get_source_line(node)[0] or ""
    return text if "docstring of sklearn." in source else None


def setup(app):
    app.connect("missing-reference", unlink_inherited)
