"""Downloading an official release, against a server on loopback."""

import hashlib
import os
import tarfile
import tempfile
import unittest
from pathlib import Path
from unittest import mock
from urllib.error import HTTPError

from tests.harness.serving import FileServer
from tests.lab.tools import ChecksumMismatch, download_verified, unpack_verified

PROGRAM = b"#!/bin/sh\n"


class Download(unittest.TestCase):
    def setUp(self):
        self.release = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.installed = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.release / "kubectl").write_bytes(PROGRAM)
        (self.release / "kubectl.sha256").write_text(hashlib.sha256(PROGRAM).hexdigest() + "\n")

        self.enterContext(mock.patch.dict(os.environ, no_proxy="127.0.0.1"))
        self.url = f"{self.enterContext(FileServer(self.release)).url}/kubectl"

    def test_program_that_matches_its_checksum_is_installed(self):
        download_verified(self.url, self.installed / "kubectl")
        self.assertEqual(os.listdir(self.installed), ["kubectl"])
        self.assertEqual((self.installed / "kubectl").read_bytes(), PROGRAM)
        self.assertTrue(os.access(self.installed / "kubectl", os.X_OK))

    def test_program_is_taken_out_of_an_archive_that_matches_its_checksum(self):
        archive = self.release / "kubectl.tar.gz"
        with tarfile.open(archive, "w:gz") as tar:
            tar.add(self.release / "kubectl", "linux/kubectl")
            tar.add(self.release / "kubectl", "linux/LICENSE")
        digest = hashlib.sha256(archive.read_bytes()).hexdigest()
        (self.release / "kubectl.sums").write_text(f"{'0' * 64}  other\n{digest}  {archive.name}\n")
        unpack_verified(f"{self.url}.tar.gz", f"{self.url}.sums", self.installed / "kubectl")
        self.assertEqual(os.listdir(self.installed), ["kubectl"])
        self.assertEqual((self.installed / "kubectl").read_bytes(), PROGRAM)

    def test_altered_program_is_refused_and_leaves_nothing(self):
        (self.release / "kubectl").write_bytes(PROGRAM + b"exit 1\n")
        with self.assertRaises(ChecksumMismatch):
            download_verified(self.url, self.installed / "kubectl")
        self.assertEqual(os.listdir(self.installed), [])

    def test_program_with_no_checksum_is_refused(self):
        (self.release / "kubectl.sha256").unlink()
        with self.assertRaises(HTTPError):
            download_verified(self.url, self.installed / "kubectl")
        self.assertEqual(os.listdir(self.installed), [])
