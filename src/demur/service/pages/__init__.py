"""The pages. All lie at the top level and link by relative paths, so any path prefix works."""

from demur.service.pages import (
    batches,
    decision,
    decisions,
    overview,
    review,
    reviewers,
    scripts,
    sessions,
    targets,
    upload,
)

_MODULES = (
    batches,
    decision,
    decisions,
    overview,
    review,
    reviewers,
    scripts,
    sessions,
    targets,
    upload,
)
ENDPOINTS = [endpoint for module in _MODULES for endpoint in module.ENDPOINTS]
