"""python -m bench.chart: draws the README's chart from results.json."""

import json
from pathlib import Path

HERE = Path(__file__).parent
CHART = HERE.parent / "docs" / "speed.svg"
LABELS = {"flink-sql": "Flink SQL, JDBC sink", "debezium-jdbc": "Debezium JDBC sink"}
LEFT, LONGEST, ROW = 170, 400, 30


def bars() -> dict[str, float]:
    results = {one["workload"]: one for one in json.loads((HERE / "results.json").read_text()) if one["scale"] == 1}
    ours = {f"lastword {name}": results[f"{name} (schemas)"]["lastword"]["seconds"] for name in ("replay", "run")}
    return ours | {label: results["replay (schemas)"]["rivals"][peer]["seconds"] for peer, label in LABELS.items()}


def draw(seconds: dict[str, float]) -> str:
    width, height = LEFT + LONGEST + 60, ROW * (len(seconds) + 1) + 16
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" style="font: 14px sans-serif">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        '<text x="10" y="24" font-weight="bold">Time to apply 2 million changes (shorter is better)</text>',
    ]
    for number, (label, time) in enumerate(seconds.items(), 1):
        top, length = ROW * number + 12, round(LONGEST * time / max(seconds.values()))
        colour = "#1769aa" if label.startswith("lastword") else "#a8adb3"
        parts += [
            f'<text x="{LEFT - 10}" y="{top + 15}" text-anchor="end">{label}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length}" height="20" fill="{colour}"/>',
            f'<text x="{LEFT + length + 8}" y="{top + 15}">{time:.0f} s</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    CHART.write_text(draw(bars()))
