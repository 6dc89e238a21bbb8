from apps.api.endpoint import Endpoint
from apps.api.views import config, releases

ENDPOINTS: dict[str, type[Endpoint]] = {
    "config": config.Config,
    "settings": config.Settings,
    "publish": releases.Publish,
    "skills/<slug>/versions": releases.Releases,
    "skills/<slug>/versions/<version>": releases.OneRelease,
    "skills/<slug>/<version>/download": releases.ReleaseDownload,
}
