"""`report.html`: one offline page about an output folder."""

from .page import render_report

__all__ = ["render_report"]
