import json
import sys

import pytest

from demur.cli import main


class Command:
    """The command's own entry point in this process, which spares a second of start-up."""

    def __init__(self, monkeypatch, capfd):
        self._monkeypatch, self._capfd = monkeypatch, capfd

    def __call__(self, line):
        return json.loads(self.text(f"{line} --json"))

    def text(self, line):
        assert not self.exit_of(line)
        return self._capfd.readouterr().out

    def refusal(self, line):
        message = self.exit_of(line)
        assert isinstance(message, str) and message.startswith("demur: ")
        return message

    def exit_of(self, line):
        self._capfd.readouterr()
        self._monkeypatch.setattr(sys, "argv", ["demur", *line.split()])
        with pytest.raises(SystemExit) as exit:
            sys.exit(main())
        return exit.value.code


@pytest.fixture(autouse=True)
def demur(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return Command(monkeypatch, capfd)
