"""A model that is asked each question once, since one processor core answers only about 40 a minute."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from skillnote.evals.config import ModelConfig
from skillnote.evals.model import Model
from skillnote.evals.providers import Reply, Request


class RememberingModel(Model):
    """Keeps each reply in `folder`. That changes no result only if the server runs at temperature 0."""

    def __init__(self, config: ModelConfig, folder: Path) -> None:
        super().__init__(config)
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder

    def ask(self, request: Request) -> Reply:
        question = json.dumps([self.config.name, asdict(request)])
        path = self._folder / f"{hashlib.sha256(question.encode()).hexdigest()}.json"
        if not path.exists():
            path.write_text(json.dumps({"request": asdict(request), "reply": asdict(super().ask(request))}))
        return Reply(**json.loads(path.read_text())["reply"])
