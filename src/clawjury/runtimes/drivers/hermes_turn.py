"""Runs `hermes --oneshot`, which takes its prompt only as an argument, with no command line to show it."""

import json
import sys
from pathlib import Path

from hermes_cli.main import main  # type: ignore[import-not-found]

if __name__ == "__main__":
    plan = json.loads(Path(sys.argv[1]).read_bytes())
    sys.argv = ["hermes", f"--oneshot={Path(plan['instruction_file']).read_text(encoding='utf-8')}"]
    sys.exit(main())
