from django.urls import path

from apps.web.imports import sources, views

urlpatterns = [
    path("imports/", views.start, name="imports"),
    path("imports/<uuid:import_id>/", views.import_detail, name="import"),
    path("imports/<uuid:import_id>/cancel/", views.cancel, name="cancel_import"),
    path("imports/<uuid:import_id>/plugins/", views.take_plugins, name="import_plugins"),
    path("imports/<uuid:import_id>/forecast/", views.forecast, name="import_forecast"),
    path("imports/<uuid:import_id>/skills/<int:preview_id>/", views.preview, name="import_preview"),
    path("imports/sources/<uuid:source_id>/", sources.source_detail, name="import_source"),
    path("imports/sources/<uuid:source_id>/refresh/", sources.refresh, name="refresh_source"),
    path("imports/sources/<uuid:source_id>/cancel/", sources.cancel, name="cancel_refresh"),
    path("imports/sources/<uuid:source_id>/choose/", sources.choose, name="choose_from_source"),
    path("imports/sources/<uuid:source_id>/dismiss/", sources.dismiss, name="dismiss_upstream_skill"),
    path("imports/sources/<uuid:source_id>/settings/", sources.change_settings, name="source_settings"),
    path("imports/sources/<uuid:source_id>/remove/", sources.remove, name="remove_source"),
    path("export/", views.export, name="export"),
]
