"""`make demo`."""

import sys
from contextlib import chdir

from tests.demo import PAGE
from tests.e2e.support import LoopbackTest
from tests.harness.postern import REPOSITORY, binary
from tests.harness.process import run


class DemoTest(LoopbackTest):
    def test_it_fetches_a_page_shows_its_commands_and_cleans_up(self):
        env = {"POSTERN_BINARY": str(binary()), "TMPDIR": str(self.directory)}
        with chdir(REPOSITORY):
            shown = run(sys.executable, "-m", "tests.demo", env=env).stdout
        for command in ("server", "agent", "node list", "forward", "connect"):
            self.assertIn(f"\n$ postern {command} ", shown)
        self.assertRegex(shown, r"\nshop +admitted +connected ")
        self.assertRegex(shown, rf"\n\$ curl .*\n{PAGE}")
        self.assertIn("its agent does not allow port", shown)
        self.assertEqual(list(self.directory.iterdir()), [])
