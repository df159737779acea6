import subprocess
import sys
from pathlib import Path

from devcluster.processes import wait_for
from tests.support.objects import ROOT

PARENT = """
import sys, time
from pathlib import Path
from devcluster.processes import Process
print(Process(["sleep", "120"], Path(sys.argv[1])).child.pid, flush=True)
time.sleep(120)
"""


def test_a_child_ends_when_the_test_run_is_killed(tmp_path):
    command = [sys.executable, "-c", PARENT, tmp_path / "log"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT / "scripts") as parent:
        command_line = Path(f"/proc/{int(parent.stdout.readline())}/cmdline")
        assert b"sleep" in command_line.read_bytes()
        parent.kill()
    wait_for(lambda: not command_line.exists() or not command_line.read_bytes(), "the child to end", 20)
