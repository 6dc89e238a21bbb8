from apps.api.endpoint import Endpoint

ENDPOINTS: dict[str, type[Endpoint]] = {}
