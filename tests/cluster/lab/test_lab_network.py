"""The cluster tests prove nothing unless the lab's NAT is real. These tests need no Postern."""

import socket
import unittest
from contextlib import ExitStack

from tests.cluster.support import require_lab
from tests.harness.wait import DEFAULT_TIMEOUT
from tests.lab.network import APISERVER_PORT, CONTROL_ADDRESS, POSTERN_PORT, Network

KUBELET_PORT = 10250


class HostsBehindNat(unittest.TestCase):
    def setUp(self):
        require_lab()
        self.network = Network(self.enterContext(ExitStack()))
        self.shops = [self.network.add_host_behind_nat() for _ in range(2)]
        self.shop = self.shops[0]

    def listen(self, namespace, port):
        with namespace.entered():
            return self.enterContext(socket.create_server(("", port)))

    def connect(self, namespace, address, port):
        with namespace.entered():
            return self.enterContext(socket.create_connection((address, port), DEFAULT_TIMEOUT))

    def test_they_share_a_private_address_and_arrive_from_their_routers(self):
        postern = self.listen(self.network.control, POSTERN_PORT)
        own, seen = set(), set()
        for shop in self.shops:
            own.add(self.connect(shop.namespace, CONTROL_ADDRESS, POSTERN_PORT).getsockname()[0])
            connection, (source, _) = postern.accept()
            connection.close()
            seen.add(source)
        self.assertEqual(own, {self.shop.address})
        self.assertEqual(len(seen), 2)
        self.assertEqual(seen, {shop.public_address for shop in self.shops})

    def test_they_reach_no_other_port_of_the_control_plane(self):
        self.listen(self.network.control, APISERVER_PORT)
        self.connect(self.network.add_neighbour().namespace, CONTROL_ADDRESS, APISERVER_PORT)
        with self.assertRaises(ConnectionRefusedError):
            self.connect(self.shop.namespace, CONTROL_ADDRESS, APISERVER_PORT)

    def test_they_reach_no_other_host(self):
        neighbour = self.network.add_neighbour()
        self.listen(neighbour.namespace, POSTERN_PORT)
        self.connect(self.network.control, neighbour.address, POSTERN_PORT)
        with self.assertRaises(ConnectionRefusedError):
            self.connect(self.shop.namespace, neighbour.address, POSTERN_PORT)

    def test_the_control_plane_cannot_reach_them_even_with_a_route(self):
        self.listen(self.shop.namespace, KUBELET_PORT)
        self.network.control.ip(f"route add {self.shop.address} via {self.shop.public_address}")
        for address in self.shop.address, self.shop.public_address:
            with self.subTest(address), self.assertRaises(ConnectionRefusedError):
                self.connect(self.network.control, address, KUBELET_PORT)

    def test_the_lab_has_no_route_out(self):
        self.assertEqual(self.network.control.run("ip", "route", "show", "default").stdout, "")
