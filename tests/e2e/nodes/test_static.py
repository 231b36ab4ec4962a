"""/static/: anyone may read that folder, and nothing beside it."""

import os
import re
from urllib.parse import quote, urljoin

from tests.e2e.calls import Call, completed
from tests.e2e.support import LoopbackTest, client_of, secret_of
from tests.harness.wait import wait_until


class StaticTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.server = self.start_server()
        self.folder = self.server.data_dir / "server/static"
        (self.folder / "charts").mkdir(parents=True)
        (self.folder / "charts/web.tgz").write_bytes(b"a chart")

    def get(self, path, method="GET"):
        return completed(client_of(self.server), method, path)

    def links(self, path):
        listing = self.get(path)
        self.assertEqual((listing.status, listing.headers.get_content_type()), (200, "text/html"))
        return [urljoin(path, link) for link in re.findall('href="(.*?)"', listing.body.decode())]

    def assert_not_served(self, *paths):
        for path in paths:
            with self.subTest(path):
                answer = self.get(path)
                self.assertIn(answer.refusal()[0], (400, 404))
                self.assertNotIn(secret_of(self.server.token).encode(), answer.body)
                self.assertNotIn(bytes(self.folder), answer.body)

    def test_a_file_comes_whole_whatever_its_size(self):
        for size in 0, 1, 5_000_001:
            content = os.urandom(size)
            (self.folder / "file").write_bytes(content)
            answer = self.get("/static/file?ignored=1")
            self.assertEqual(answer.status, 200)
            self.assertTrue(answer.body == content, f"{len(answer.body)} bytes of {size}")

    def test_256_files_are_sent_at_once_and_no_more(self):
        with (self.folder / "large").open("wb") as sparse:
            sparse.truncate(2**30)
        client = client_of(self.server)
        unread = [self.enterContext(Call(client, "GET", "/static/large")) for _ in range(256)]
        self.assertEqual({call.status for call in unread}, {200})
        self.assertEqual(self.get("/static/charts/web.tgz").refusal(), (429, "TooManyRequests"))
        unread[0].response.close()
        unread[0].close()
        wait_until("a place", lambda: self.get("/static/charts/web.tgz").status == 200)

    def test_head_gives_the_length_alone(self):
        answer = self.get("/static/charts/web.tgz", "HEAD")
        self.assertEqual((answer.status, answer.headers["Content-Length"]), (200, "7"))

    def test_listings_lead_to_the_files(self):
        (charts,) = self.links("/static/")
        (chart,) = self.links(charts)
        self.assertEqual(self.get(chart).body, b"a chart")

    def test_a_folder_with_no_slash_leads_to_its_listing(self):
        answer = self.get("/static/charts")
        target = urljoin("/static/charts", answer.headers["Location"])
        self.assertEqual((answer.status, target), (301, "/static/charts/"))

    def test_no_file_has_a_type_that_a_browser_would_run(self):
        (self.folder / "index.html").write_text("<script></script>")
        content_type = self.get("/static/index.html").headers.get_content_type()
        self.assertEqual(content_type, "application/octet-stream")
        self.assertNotIn(b"<script>", self.get("/static/").body)

    def test_an_odd_name_is_escaped_in_a_listing_and_its_link_works(self):
        name = '<b>"a&b" 100%?#é'
        (self.folder / "charts" / name).write_bytes(b"odd")
        self.assertNotIn(b"<b>", self.get("/static/charts/").body)
        contents = {self.get(link).body for link in self.links("/static/charts/")}
        self.assertEqual(contents, {b"a chart", b"odd"})

    def test_no_method_changes_a_file(self):
        with self.assert_unchanged(self.folder):
            for method in "PUT", "POST", "DELETE":
                completed(client_of(self.server), method, "/static/charts/web.tgz", body=b"new")

    def test_what_is_missing_gets_404(self):
        for path in "nothing", "nothing/", "charts/web.tgz/more", "n" * 300:
            self.assertEqual(self.get(f"/static/{path}").refusal(), (404, "NotFound"), path)
        self.folder.rename(self.directory / "moved")
        self.assertEqual(self.get("/static/charts/web.tgz").refusal(), (404, "NotFound"))

    def test_no_path_leads_out_of_the_folder(self):
        (self.folder.parent / "static-private").write_text(self.server.token)
        ups = ("../", "%2e%2e/", ".%2E%2f", "%252e%252e%252f", "..%5c", "..\\", "....//", "..;/")
        ups += ("./../", "/../", "charts/../../", "..%00/", "%c0%ae%c0%ae/")
        self.assert_not_served(
            *(f"/static/{up}agent-token" for up in ups),
            *("/static/..", "/static/../", "/static/%2e%2e", "/static/../static-private"),
            f"/static/{self.server.token_file}",
            f"/static/{quote(str(self.server.token_file), safe='')}",
            "/static/charts/web.tgz%00.txt",
        )

    def test_no_symbolic_link_is_followed(self):
        for name, target in (
            ("relative", "../agent-token"),
            ("absolute", self.server.token_file),
            ("up", ".."),
            ("charts/up", "../.."),
            ("inside", "charts/web.tgz"),
            ("loop", "loop"),
        ):
            (self.folder / name).symlink_to(target)
            self.assert_not_served(f"/static/{name}", f"/static/{name}/")
        self.assert_not_served("/static/up/agent-token", "/static/charts/up/agent-token")

    def test_a_pipe_is_refused_without_waiting_for_a_writer(self):
        os.mkfifo(self.folder / "pipe")
        self.assert_not_served("/static/pipe", "/static/pipe/more")
