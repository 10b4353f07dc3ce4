"""The report."""


def render_report(manifest, steps):
    return ""
