"""Finds the programs and jars that lastword needs, and installs the missing ones on first use."""

from lastword.toolchain.cache import cache_root, cached_folder
from lastword.toolchain.conda import conda_prefix
from lastword.toolchain.jdk import java
from lastword.toolchain.maven import classpath, jars

__all__ = ["cache_root", "cached_folder", "classpath", "conda_prefix", "jars", "java"]
