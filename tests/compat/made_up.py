"""Made-up repos, an index of made-up releases, and an environment to install them into."""

import io
import os
import subprocess
import sys
import sysconfig
import tarfile
import textwrap
import zipfile


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
    return folder


class Environment:
    """A new environment over this one. Its pip sees nothing but what is published here."""

    def __init__(self, folder):
        self.folder, self.index = folder, folder / "index"
        self.index.mkdir(parents=True)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
        (self.packages,) = folder.glob("env/lib/*/site-packages")
        base = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
        (self.packages / "base.pth").write_text(base)
        self.variables = {
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(self.index),
            "XDG_CACHE_HOME": str(folder),
        }

    def publish(self, stem, needs=(), files=None):
        name, version = stem.split("-")
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", "Provides-Extra: mim"]
        files = {
            **(files or {}),
            f"{stem}.dist-info/METADATA": "\n".join([*lines, *(f"Requires-Dist: {need}" for need in needs)]),
            f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true",
        }
        with zipfile.ZipFile(self.index / f"{stem}-py3-none-any.whl", "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)
            wheel.writestr(f"{stem}.dist-info/RECORD", "".join(f"{path},,\n" for path in files))

    def publish_source(self, stem, setup):
        with tarfile.open(self.index / f"{stem}.tar.gz", "w:gz") as archive:
            member = tarfile.TarInfo(f"{stem}/setup.py")
            member.size = len(setup)
            archive.addfile(member, io.BytesIO(setup.encode()))

    def python(self, *args, cwd=None, **variables):
        """The exit status, and all that was printed."""
        done = subprocess.run(
            [self.folder / "env/bin/python", *args],
            cwd=cwd or self.folder,
            env=os.environ | self.variables | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return done.returncode, done.stdout.strip()

    def mmfoundation(self, *args):
        return self.python("-m", "mmfoundation", *args)

    def installed(self):
        return {folder.stem for folder in self.packages.glob("*.dist-info")}
