"""Installs ahead of time what would otherwise be installed on first use."""

from lastword.toolchain import jars, java
from lastword.toolchain.databases import database_installation, default_flavor
from lastword.toolchain.maven import jar_groups

print("java:", java())
print("database:", database_installation(default_flavor()).server)
for group in jar_groups():
    print(f"{group}:", jars(group)[0].parent)
