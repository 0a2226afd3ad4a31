"""The terminal's output, the figures and the HTML page. They only show what a run folder holds."""
