"""Builds the wheel. maturin builds one crate, so the C library is made here and given to it as data.

`pip wheel . -C profile=dev` picks another cargo profile.
"""

import importlib
import json
import shutil
import subprocess
from pathlib import Path

DATA = Path("target/wheel-data")


def build_library(profile: str) -> Path:
    command = ["cargo", "build", "--locked", "--package=warpsmith-capi", f"--profile={profile}"]
    messages = subprocess.check_output([*command, "--message-format=json-render-diagnostics"])
    files = (
        name for line in messages.splitlines() for name in json.loads(line).get("filenames", [])
    )
    return next(Path(name) for name in files if name.endswith("libwarpsmith_jit.so"))


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    profile = (config_settings or {}).get("profile", "release")
    library = build_library(profile)
    shutil.rmtree(DATA, ignore_errors=True)
    shutil.copytree("crates/capi/include", DATA / "data/include/warpsmith")
    (DATA / "data/lib").mkdir()
    subprocess.check_call(["strip", library, "-o", DATA / "data/lib" / library.name])
    # With no value, the option has maturin find the oldest manylinux tag that the command keeps to.
    settings = {"maturin.build-args": f"--profile={profile} --compatibility"}
    return str(importlib.import_module("maturin").build_wheel(wheel_directory, settings))


class UnsupportedOperation(Exception):
    """The name by which a build tool knows to go straight to the wheel."""


def build_sdist(sdist_directory: str, config_settings: dict[str, str] | None = None) -> str:
    raise UnsupportedOperation("the source is the git repository; build a wheel from that")
