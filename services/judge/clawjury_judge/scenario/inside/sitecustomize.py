"""Runs first in each Python that a checker starts.

PYTHONSAFEPATH keeps the program's folder off the front of the import path. It goes at the end instead, so the
agent's modules can be imported but cannot stand in for pytest or the standard library.
"""

import os
import sys

if sys.flags.safe_path:
    sys.path.append(os.path.dirname(os.path.abspath(sys.argv[0])))
