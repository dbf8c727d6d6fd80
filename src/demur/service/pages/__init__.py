"""The pages. All lie at the top level and link by relative paths, so any path prefix works."""

from demur.service.pages import decision, overview, people, review, scripts, upload

ENDPOINTS = [
    endpoint
    for module in (overview, review, decision, upload, people, scripts)
    for endpoint in module.ENDPOINTS
]
