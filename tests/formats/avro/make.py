"""Makes the Avro twins of some captures: python -m tests.formats.avro.make (needs a JDK)."""

import gzip
import json
import subprocess
from pathlib import Path

from lastword.toolchain.jdk import java
from lastword.toolchain.maven import classpath
from tests.support.corpus import records_of

HERE = Path(__file__).parent
CASES = ("pg-types", "mysql-types-precise", "pg-schema-change", "pg-toast-arrays", "pg-truncate", "pg-flattened")

if __name__ == "__main__":
    command = [java(), "-cp", classpath(HERE / "apicurio-converter.xml"), HERE / "ToAvro.java"]
    for case in CASES:
        records = json.dumps([record | {"headers": {}} for record in records_of(case)]).encode()
        twin = subprocess.run(command, input=records, stdout=subprocess.PIPE, check=True).stdout
        (HERE / f"{case}.json.gz").write_bytes(gzip.compress(twin, mtime=0))
