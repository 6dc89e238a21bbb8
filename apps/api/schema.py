import re
from typing import Any

from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.openapi import AutoSchema


class Schema(AutoSchema):
    def _resolve_path_parameters(self, variables: Any) -> Any:
        """A parameter with no converter is text, which needs no warning."""
        with GENERATOR_STATS.silence():
            return super()._resolve_path_parameters(variables)  # type: ignore[no-untyped-call]

    def get_operation_id(self) -> str:
        """Named by method and view, since paths alone do not tell a list from one of its items."""
        return self.method.lower() + re.sub(r"(?=[A-Z])", "_", type(self.view).__name__).lower()
