"""Installs the runtimes that these tests run, since the tests themselves have no network."""

from clawjury import runtimes
from tests.runtimes.scripts import DIALECTS

if __name__ == "__main__":
    for agent in DIALECTS:
        print(runtimes.install(runtimes.find(agent)).prefix)
