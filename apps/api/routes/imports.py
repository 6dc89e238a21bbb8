from apps.api.endpoint import Endpoint
from apps.api.views import imports

ENDPOINTS: dict[str, type[Endpoint]] = {
    "import/inspect": imports.InspectImport,
    "import/apply": imports.ApplyImport,
    "import/sources": imports.ImportSources,
    "import/sources/<uuid:id>": imports.ImportSource,
    "import/sources/<uuid:id>/refresh": imports.RefreshSource,
    "export": imports.Export,
}
