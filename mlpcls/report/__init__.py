"""Figures and the HTML page. They draw what a run folder holds, and never train."""
