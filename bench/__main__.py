import argparse
import importlib
import sys
from pathlib import Path

from bench import real_model, writing

PARTS = (
    "costs",
    "footprint",
    "fleet",
    "syncing_changes",
    "dependencies",
    "streams",
    "large",
    "writing",
    "pushing",
    "downloads",
    "pages",
    "large_files",
    "review",
    "client",
    "hooks",
    "imports",
    "growth",
    "insight",
    "inventory",
)


def main() -> int:
    parser = argparse.ArgumentParser("make bench ARGS=", description="Measure, and exit 1 if a target is missed.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all), or real_model")
    parser.add_argument("--scale", type=float, default=1, help="of the large libraries; targets are set for 1")
    parser.add_argument("--skills", type=Path, help="for writing: a tree of skills to push (default: 600 made-up ones)")
    parser.add_argument("--postgres", nargs=2, default=["", ""], metavar="URL", help="for writing: two empty databases")
    parser.add_argument("--model-url", metavar="URL", help="for real_model: an OpenAI-compatible server")
    parser.add_argument("--model-name", default="SmolLM2-1.7B-Instruct", metavar="NAME", help="for real_model")
    parser.add_argument("--answers", type=Path, metavar="FOLDER", help="for real_model: keep answers here, to resume")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*PARTS, "real_model"}:
        parser.error(f"{min(unknown)} is not a part")
    if "real_model" in options.parts and not options.model_url:
        parser.error("real_model needs --model-url")
    missed = []
    for part in options.parts or PARTS:
        print(f"\n== {part}", flush=True)
        if part == "writing":
            missed += writing.run(options.scale, options.skills, options.postgres)
        elif part == "real_model":
            missed += real_model.run(options.model_url, options.model_name, options.answers)
        else:
            missed += importlib.import_module(f"bench.{part}").run(options.scale)
    print("\n" + "\n".join(f"Missed: {target}" for target in missed) if missed else "\nEvery target was met.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
