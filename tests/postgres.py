"""A real PostgreSQL server on loopback, with its data in a temporary folder."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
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


@contextmanager
def running():
    with TemporaryDirectory() as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.crash()
