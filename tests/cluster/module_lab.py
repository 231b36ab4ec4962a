"""One lab on loopback for a whole test module."""

import unittest

from tests.harness.process import Argument
from tests.lab import api_lab
from tests.lab.server_group import ServerGroup


def api_lab_for_module(name: str) -> api_lab.ApiLab:
    """Call it from setUpModule. `name` is that of the folder in which the logs are kept."""
    if obstacle := api_lab.obstacle():
        raise unittest.SkipTest(obstacle)
    return unittest.enterModuleContext(api_lab.ApiLab(name))


def group_for_module(name: str, *options: Argument, apiserver_each: bool = False) -> ServerGroup:
    """The same for several servers, of which none is started yet."""
    if obstacle := api_lab.obstacle():
        raise unittest.SkipTest(obstacle)
    return unittest.enterModuleContext(ServerGroup(name, *options, apiserver_each=apiserver_each))
