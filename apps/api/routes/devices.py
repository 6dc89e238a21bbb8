from apps.api.endpoint import Endpoint
from apps.api.views import devices

ENDPOINTS: dict[str, type[Endpoint]] = {
    "devices": devices.Devices,
    "devices/<uuid:id>": devices.OneDevice,
    "skills/<slug>/devices": devices.SkillDevices,
    "setup/agents": devices.SetupAgents,
    "setup/installs": devices.SetupInstalls,
    "setup/installs/<agent>": devices.SetupInstall,
}
