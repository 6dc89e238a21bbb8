import re

from drf_spectacular.openapi import AutoSchema


class Schema(AutoSchema):
    def get_operation_id(self) -> str:
        """Named by method and view, since paths alone do not tell a list from one of its items."""
        return self.method.lower() + re.sub(r"(?=[A-Z])", "_", type(self.view).__name__).lower()
