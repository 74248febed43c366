"""Every test, fixture and module starts from the same random state, whatever ran before it."""

import random

import numpy as np
import pytest
import torch


def seed():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def pytest_collectstart(collector):
    if isinstance(collector, pytest.Module):
        seed()


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef):
    if fixturedef.scope != "function":
        seed()


@pytest.fixture(autouse=True)
def _seeded():
    seed()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
