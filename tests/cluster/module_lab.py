"""One API lab for a whole test module."""

import unittest

from tests.lab import api_lab


def api_lab_for_module(name: str) -> api_lab.ApiLab:
    """Call it from setUpModule. `name` is that of the folder in which the logs are kept."""
    if obstacle := api_lab.obstacle():
        raise unittest.SkipTest(obstacle)
    return unittest.enterModuleContext(api_lab.ApiLab(name))
