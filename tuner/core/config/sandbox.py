"""The settings of the sandbox that model-written code runs in."""

from typing import Annotated, Literal

from pydantic import Field

from tuner.core.record import Record

Seconds = Annotated[int, Field(gt=0, le=86_400)]


class SandboxSettings(Record):
    """The engine and the limits of the sandbox that model-written code runs in."""

    engine: Literal["auto", "bubblewrap", "docker", "podman", "none"] = "auto"
    """`bubblewrap`, `docker`, `podman`, or `none` (unprotected).

    With `none`, code has your rights, so `auto` never chooses it.
    """
    image: str = Field("docker.io/library/python:3.11-slim", pattern=r"^\w\S*$")
    """The container image. Pull it yourself first."""
    seconds: Seconds = 10
    """The CPU time limit. Code that only waits gets three times as long."""
    memory_mb: int = Field(1024, ge=32)
    """The memory limit."""
    disk_mb: int = Field(256, gt=0)
    """The disk limit."""
    output_kb: int = Field(1024, gt=0)
    """The output limit."""
    processes: int = Field(128, ge=8)
    """The process limit."""
    read: list[str] = []
    """More folders that the code may read.

    One example is a toolchain in your home folder.
    """
    env: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], str] = {}
    """Environment variables to set."""
