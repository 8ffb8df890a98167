"""The examples in the README and in docs/. tests/formats/test_own_format.py runs the Python one."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer.main
import yaml

from lastword.cli.main import app
from lastword.config import load_pipeline
from lastword.demo.playground import CAPTURE
from tests.support.commands import COMMAND, PATIENCE_SECONDS, Running, create_topic, lastword, produce
from tests.support.corpus import records_of

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TOPIC = "shop.public.orders"


def blocks(language, pages=PAGES):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [block for page in pages for block in pattern.findall(page.read_text())]


def block_with(text, page, language="sh"):
    (block,) = (block for block in blocks(language, [ROOT / page]) if text in block)
    return block


def words_of(block):
    return [shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines() if line]


@pytest.mark.parametrize("block", [block for block in blocks("yaml") if not block.startswith("metrics.")])
def test_each_piece_of_a_pipeline_file_is_valid(block, tmp_path, monkeypatch):
    whole = yaml.safe_load(block_with("pipeline:", "README.md", "yaml"))
    (tmp_path / "secret").write_text("secret")
    piece = yaml.safe_load(block.replace("/run/secrets/mysql", str(tmp_path / "secret")))
    for section, keys in ({"route": piece} if isinstance(piece, list) else piece).items():
        whole[section] = keys if section == "route" or "type" in keys else whole[section] | keys
    for name in ("MYSQL_PASSWORD", "KAFKA_PASSWORD", "REGISTRY_PASSWORD"):
        monkeypatch.setenv(name, "secret")
    (tmp_path / "shop.yaml").write_text(yaml.safe_dump(whole))
    assert len(load_pipeline(tmp_path / "shop.yaml").routes) == len(whole.get("route", ()))


@pytest.mark.parametrize(
    "words", [words for block in blocks("sh") for words in words_of(block) if words[0] == "lastword"], ids=" ".join
)
def test_each_command_line_parses(words):
    command, arguments = typer.main.get_command(app), words[1 : words.index(">") if ">" in words else None]
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    assert command.make_context("lastword", arguments).args == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.fixture(scope="module")
def orders(kafka):
    create_topic(kafka, TOPIC)
    produce(kafka, [record for record in records_of("pg-churn") if record["topic"] == TOPIC])
    return json.loads((CAPTURE / "expected.json").read_bytes())["orders"]["rows"]


@pytest.fixture
def shop(orders, kafka, target, monkeypatch):
    """The README's pipeline file as shop.yaml, with the test's servers in it."""
    pipeline = yaml.safe_load(block_with("pipeline:", "README.md", "yaml"))
    pipeline["source"]["bootstrap-servers"] = kafka.bootstrap_servers
    pipeline["sink"] |= {"port": target.server.port, "username": target.server.user, "database": target.database}
    (target.folder / "shop.yaml").write_text(yaml.safe_dump(pipeline))
    monkeypatch.setenv("MYSQL_PASSWORD", target.server.password)
    monkeypatch.chdir(target.folder)
    return target


def follow(block, target):
    for program, *arguments in words_of(block):
        if program == "mysql":
            target.query(arguments[-1])
        else:
            done = lastword(*arguments)
            assert done.returncode == 0, (arguments, done.stdout, done.stderr)


@pytest.mark.flink
def test_the_backfill_and_the_swap_and_pruning(shop, orders):
    follow(block_with("--dry-run", "docs/backfill.md"), shop)
    follow(block_with("RENAME TABLE", "docs/backfill.md"), shop)
    follow(block_with("prune", "docs/operations.md"), shop)
    assert len(shop.rows("orders")) == len(orders) and shop.rows("orders") == shop.rows("orders_old")


@pytest.mark.flink
def test_the_sql_walk_through(shop, orders, kafka, monkeypatch):
    *preparing, running = block_with("lastword ddl", "docs/sql.md").splitlines()
    server = shop.server
    for name, value in {"HOST": server.host, "PORT": server.port, "USER": server.user}.items():
        monkeypatch.setenv(f"MYSQL_{name}", str(value))
    monkeypatch.setenv("MYSQL_DATABASE", shop.database)
    script = "\n".join([f'lastword() {{ {shlex.join(COMMAND)} "$@"; }}', *preparing])
    script = script.replace("localhost:9092", kafka.bootstrap_servers)
    subprocess.run(["sh", "-ec", script], check=True, timeout=PATIENCE_SECONDS)
    wanted = sorted((order["id"],) for order in orders if float(order["total"]) > 100)
    with Running(*shlex.split(running)[1:]) as job:
        job.until(lambda: shop.rows("orders", "id") == wanted)
    assert wanted
