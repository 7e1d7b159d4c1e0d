"""CLAWJURY_TEST_FUZZ=100000 tries that many inputs on each parser."""

import os
import random
import tempfile
from contextlib import chdir, suppress

import pytest

from tests.fuzz.mutation import mutate
from tests.fuzz.targets import TARGETS

INPUTS = int(os.environ.get("CLAWJURY_TEST_FUZZ", 150))


def parse_alone(target, data):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        target.parse(data)


@pytest.mark.timeout(max(300, INPUTS // 10))
@pytest.mark.parametrize("name", TARGETS)
def test_a_damaged_input_is_read_soundly_or_refused_plainly(name):
    target, chance = TARGETS[name], random.Random(0)
    for seed in target.seeds:
        parse_alone(target, seed)
    for _ in range(INPUTS):
        data = mutate(chance.choice(target.seeds), chance)
        with suppress(target.refusal):
            parse_alone(target, data)
