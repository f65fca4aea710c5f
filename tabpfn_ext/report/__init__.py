"""Leaderboards from result files: statistics, tables, figures and a page."""
