"""A real PostgreSQL server on loopback, with its data in a temporary folder."""

import os
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from glob import glob
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

PASSWORD = "a-password-that-nothing-may-print"


def programs():
    """The folder of the server's programs, or None. Debian keeps it off the PATH."""
    found = shutil.which("initdb") or max(glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    def __init__(self, folder):
        self._folder, self.port, self._schemas = Path(folder), free_port(), count(1)
        self._user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(folder, self._user)
        flags = "-U demur --pwfile password -A password -E UTF8 --locale C --no-sync"
        self._run("initdb", *flags.split())
        with (self._folder / "data/postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses = '127.0.0.1'\nport = {self.port}\n"
                "unix_socket_directories = ''\nmax_connections = 200\n"
            )

    def start(self):
        self._run("pg_ctl", "start", "--log", "log")

    def crash(self):
        self._run("pg_ctl", "stop", "--mode", "immediate")

    def address(self, schema=None, port=None):
        """The address of a schema, by default of one that no test has used."""
        schema = schema or f"state{next(self._schemas)}"
        return f"{self._database(port or self.port)}?schema={schema}"

    def query(self, sql):
        with psycopg.connect(self._database(self.port), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def _database(self, port):
        return f"postgresql://demur:{PASSWORD}@127.0.0.1:{port}/postgres"

    def _run(self, program, *arguments):
        command = [programs() / program, *arguments, "-D", "data"]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True)
        assert not done.returncode, done.stderr.decode()


class Relay:
    """A proxy for a local port, which can lose connections without closing them."""

    def __init__(self, port):
        self._listener, self._lock = socket.create_server(("127.0.0.1", 0)), threading.Lock()
        self._live, self._lost, self._is_cut = set(), set(), False
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def cut(self):
        """Lose the open connections for good, and also any that are made before `mend`."""
        with self._lock:
            self._lost |= self._live
            self._live, self._is_cut = set(), True

    def mend(self):
        with self._lock:
            self._is_cut = False

    def reset_lost(self):
        """Let both ends of each lost connection know."""
        with self._lock:
            lost, self._lost = self._lost, set()
        for end in lost:
            with suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut()
        self._lost.add(self._listener)
        self.reset_lost()

    def _accept(self, port):
        while self._listener.fileno() >= 0:
            with suppress(OSError):
                self._join(self._listener.accept()[0], port)

    def _join(self, near, port):
        try:
            far = socket.create_connection(("127.0.0.1", port))
        except OSError:
            return near.close()
        with self._lock:
            (self._lost if self._is_cut else self._live).update((near, far))
            for pair in (near, far), (far, near):
                pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pass_on, args=pair, daemon=True).start()
        return None

    def _pass_on(self, source, target):
        with suppress(OSError):
            while (data := source.recv(65536)) and source in self._live:
                target.sendall(data)
        with suppress(OSError):
            if source in self._live:
                target.shutdown(socket.SHUT_RDWR)


@contextmanager
def running():
    with TemporaryDirectory() as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.crash()
