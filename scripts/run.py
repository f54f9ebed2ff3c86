"""Run a command in the project's virtual environment, which is created on first use.

    python3 scripts/run.py lsa --help
    python3 scripts/run.py pytest
    python3 scripts/run.py benchmark DATA WORK

`lsa` installs the default dependencies, `benchmark` also the peers, and any other command the
development tools. uv installs them, on the Python version in .python-version.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
UV_ENVIRONMENT = ROOT / ".venv-uv"
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
EXTRAS = {"lsa": "", "benchmark": "bench"}


def run_setup_step(*command):
    """Run a command with its output on stderr, and return whether it succeeded."""
    return not subprocess.call(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=sys.stderr)


def find_uv():
    """Return the path of uv: the one on PATH, or else one installed in UV_ENVIRONMENT."""
    directory = UV_ENVIRONMENT / SCRIPTS
    if path := shutil.which("uv") or shutil.which("uv", path=directory):
        return path
    venv.create(UV_ENVIRONMENT, clear=True, with_pip=True, symlinks=os.name != "nt")
    if not run_setup_step(directory / "python", "-m", "pip", "install", "--quiet", "uv"):
        sys.exit("Cannot install uv; pip's messages are above.")
    return shutil.which("uv", path=directory)


def install_project(extra):
    """Install the project with `extra`, unless that was done for the current configuration."""
    version = (ROOT / ".python-version").read_text().strip()
    configuration = os.fsencode(ROOT) + version.encode() + (ROOT / "pyproject.toml").read_bytes()
    digest = hashlib.sha256(configuration).hexdigest()
    stamp, version_stamp = ENVIRONMENT / f"installed-{extra or 'default'}", ENVIRONMENT / version
    if stamp.exists() and stamp.read_text() == digest:
        return
    print(f"Setting up {ENVIRONMENT}, once.", file=sys.stderr)
    uv = find_uv()
    if not version_stamp.exists():
        create = uv, "venv", "--quiet", "--clear", "--no-project", ENVIRONMENT, "--python"
        if not run_setup_step(*create, version):
            print(f"Python {version} is unavailable; using {sys.executable}.", file=sys.stderr)
            if not run_setup_step(*create, sys.executable):
                sys.exit("Cannot create the environment; uv's messages are above.")
        version_stamp.touch()
    # Compiling all bytecode repays its time only in the many processes of tests and benchmarks.
    target = [f".[{extra}]", "--compile-bytecode"] if extra else ["."]
    if not run_setup_step(uv, "pip", "install", "-q", "--python", ENVIRONMENT, "-e", *target):
        sys.exit("The installation failed; uv's messages are above.")
    stamp.write_text(digest)


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    program, *arguments = sys.argv[1:]
    install_project(EXTRAS.get(program, "dev"))
    if program == "benchmark":
        program, arguments = "python", [ROOT / "scripts" / "benchmark.py", *arguments]
    directory = ENVIRONMENT / SCRIPTS
    environment = {**os.environ, "PATH": f"{directory}{os.pathsep}{os.environ.get('PATH', '')}"}
    try:
        exit_code = subprocess.call([directory / program, *arguments], env=environment)
    except KeyboardInterrupt:
        exit_code = 130
    sys.exit(exit_code)


if __name__ == "__main__":
    main()
