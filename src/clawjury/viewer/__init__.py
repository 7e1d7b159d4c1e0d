"""Web pages of jobs and trials. `pages` renders them, `server` serves them, and `static` writes them out.

A page holds its data as escaped HTML, so it works from a file, and there is no script of data for another
site to include.
"""
