"""A Java agent that makes "any address" mean loopback. Beam serves its workers there, with no setting for it."""

import hashlib
import zipfile
from pathlib import Path

from lastword.toolchain import cached_folder, java
from lastword.toolchain.commands import run_step

_SOURCE = """
import java.lang.reflect.Field;
import java.net.InetAddress;

public class Loopback {
    public static void premain(String arguments) throws Exception {
        Object addresses = opened(InetAddress.class, "impl").get(null);
        opened(addresses.getClass(), "anyLocalAddress").set(addresses, InetAddress.getLoopbackAddress());
    }

    private static Field opened(Class<?> owner, String name) throws Exception {
        Field field = owner.getDeclaredField(name);
        field.setAccessible(true);
        return field;
    }
}
"""


def loopback_option() -> str:
    """For a JVM that has java.net opened, as flink-conf/ does."""
    digest = hashlib.sha256(f"{java()}{_SOURCE}".encode()).hexdigest()[:12]
    return f"-javaagent:{cached_folder(f'loopback/{digest}', _build) / 'agent.jar'}"


def _build(folder: Path) -> None:
    folder.mkdir()
    (folder / "Loopback.java").write_text(_SOURCE)
    # Debian's runtime has the compiler's module, though no `javac`.
    run_step(
        "compile the loopback agent", [java(), "-m", "jdk.compiler/com.sun.tools.javac.Main", folder / "Loopback.java"]
    )
    with zipfile.ZipFile(folder / "agent.jar", "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", "Premain-Class: Loopback\n")
        jar.write(folder / "Loopback.class", "Loopback.class")
