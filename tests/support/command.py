import subprocess

from devcluster.replica import KUBE_ADMIT


def kube_admit(*arguments, **options):
    """Run the command as a user would. No mistake of theirs may end in a traceback."""
    done = subprocess.run([*KUBE_ADMIT, *map(str, arguments)], capture_output=True, text=True, timeout=180, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def assert_refused(done, *words):
    """One clear message, and exit 2."""
    messages = [line for line in done.stderr.splitlines() if not line.startswith("{")]
    assert (done.returncode, len(messages)) == (2, 1), done.stderr
    assert all(word in messages[0] for word in words), messages[0]
